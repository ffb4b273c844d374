#pragma once

#include <vector>

#include "daemon/collect/programs.h"
#include "daemon/collect/timer_aligner.h"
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
    std::shared_ptr<const Fd> base = std::make_shared<Fd>();
    std::shared_ptr<const Fd> fast = std::make_shared<Fd>();
    bool fast_runs = false;
  };

  void SwitchFast(const Timers& timers);

  const Programs* programs_;
  std::vector<Timers> timers_;
  std::unique_ptr<TimerAligner> aligner_ = std::make_unique<TimerAligner>();
  Instant aligned_ = Clock::now();
};

}  // namespace spind
