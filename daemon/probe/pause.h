#pragma once

#include "daemon/collect/uprobes.h"

namespace spind {

// The governor's arithmetic for one routine of one process: how long its probes stay off, and how
// many calls it makes meanwhile.
//
// The rate comes from the window before the pause, from its opening to the moment it went over
// budget. The job does not choose when a window opens, so its quiet spells weigh in too. The burst
// that first trips the governor is no such sample, and the first pause is taken to be at the
// budget.
class Pause {
 public:
  void Measure(const abi::OverBudgetEvent& event);

  // The probes are off from `now`. Returns when to put them back. Pauses start short and grow
  // while the excess lasts, so a brief burst is not extrapolated far.
  Instant Begin(Instant now);
  void End(Instant now);

  // The calls that are estimated to have been missed since this was last asked. Probes slow the
  // calls that they count, so it needs to know by how much.
  double TakeMissed(Instant now, const ProbeCost& cost);

  ThreadKey thread() const { return ThreadKey{burst_.thread_key}; }

 private:
  abi::OverBudgetEvent burst_{};
  Nanos window_{};
  bool paused_ = false;
  Instant changed_;
  Nanos length_{};
  Nanos unsettled_{};
};

}  // namespace spind
