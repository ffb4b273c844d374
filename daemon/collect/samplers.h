// Timers that run the sampling program. Each runs until its descriptor is closed.
#pragma once

#include <vector>

#include "daemon/collect/programs.h"

namespace spind {

// The base rate, on every CPU that is online.
absl::StatusOr<std::vector<Fd>> SampleEveryCpu(const Programs& programs);

// Timers at the recording rate that travel with threads, and with all that those start, so other
// jobs' CPUs get no extra interrupt.
class FastSampler {
 public:
  explicit FastSampler(const Programs& programs);

  // `recording` tells the timers of overlapping recordings apart. May block; any thread may call.
  absl::StatusOr<std::vector<Fd>> Follow(const std::vector<pid_t>& tids, uint64_t recording) const;

 private:
  int program_;
};

}  // namespace spind
