#pragma once

#include "daemon/collect/uprobes.h"

namespace spind {

// The governor's arithmetic for one function of one process: how long its probes stay off, and how
// many calls it makes meanwhile.
//
// The rate comes from the window before the pause, from its opening to the moment it went over
// budget. The job does not choose when a window opens, so its quiet spells weigh in too. The burst
// that first trips the governor is no such sample, and the first pause is taken to be at the
// budget.
//
// A call runs slower after a trap, so for the shortest calls that rate is too low. Where the caller
// has a loop counter, how far it moved in the pause replaces the estimate, and gives the next rate.
class Pause {
 public:
  // Probes slow the calls that they count, so it needs to know by how much.
  void Measure(const abi::OverBudgetEvent& event, const ProbeCost& cost);

  // The probes are off from `now`. Returns when to put them back. Pauses start short and grow
  // while the excess lasts, so a brief burst is not extrapolated far.
  Instant Begin(Instant now);
  void End(Instant now);

  // The calls that are estimated to have been missed since this was last asked.
  double TakeMissed(Instant now);

  ThreadKey thread() const { return thread_; }

 private:
  void Accrue(Instant now);

  ThreadKey thread_{};
  double rate_ = abi::kCallsPerSecond;
  bool paused_ = false;
  Instant changed_;
  Nanos length_{};
  // Of the last pause.
  double lasted_s_ = 0;
  double estimate_ = 0;
  double owed_ = 0;  // negative after too high an estimate
};

}  // namespace spind
