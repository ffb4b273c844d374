#pragma once

#include <vector>

#include "daemon/collect/programs.h"
#include "daemon/model/cpu_mask.h"

namespace spind {

// The timers that run the sampling program. Each CPU has one timer at the base rate. A second,
// faster timer runs while a recorded thread may use that CPU. Per-thread timers would spare other
// jobs the interrupts, but would add several microseconds to each switch of a recorded thread.
class Samplers {
 public:
  explicit Samplers(const Programs& programs) : programs_(&programs), timers_(PossibleCpus()) {}

  // Does nothing for a CPU that is offline.
  absl::Status Start(int cpu);
  void SetFastCpus(const CpuMask& cpus);

 private:
  struct Timers {
    Fd base;
    Fd fast;
    bool fast_runs = false;
  };

  const Programs* programs_;
  std::vector<Timers> timers_;
};

}  // namespace spind
