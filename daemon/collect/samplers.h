#pragma once

#include <vector>

#include "daemon/collect/programs.h"
#include "daemon/model/cpu_mask.h"

namespace spind {

// The timers that run the sampling program: on each CPU one at the base rate, and one at the rate
// of recordings while a recorded thread may run there. Timers that travelled with those threads
// would spare other jobs the interrupts, but add several microseconds to each of their switches.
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
