#pragma once

#include "daemon/collect/uprobes.h"

namespace spind {

// The governor's arithmetic for one function of one process. It decides how long the probes stay
// off, and estimates how many calls the process makes meanwhile.
//
// We measure the call rate in the window before the pause, from when the window opened until it
// went over budget. The job does not choose when a window opens, so its quiet spells count too. The
// burst that first trips the governor is not a fair sample, so for the first pause we assume that
// the rate equals the budget.
//
// A call runs slower after a trap, so the measured rate is too low for the shortest calls. If the
// caller has a loop counter, we see how far it moved during the pause. That count replaces the
// estimate, and gives the rate for the next pause.
class Pause {
 public:
  // Takes the call rate from the window that `event` ends. Probes slow the calls that they count,
  // so the rate is corrected for their `cost`.
  void Measure(const abi::OverBudgetEvent& event, const ProbeCost& cost);

  // Starts a pause at `now`, and returns when to put the probes back. Pauses start short and grow
  // while the excess lasts, so a brief burst is not extrapolated far.
  Instant Begin(Instant now);
  void End(Instant now);

  // Returns the estimated number of calls that were missed since the last TakeMissed.
  double TakeMissed(Instant now);

  ThreadKey thread() const { return thread_; }

 private:
  void Accrue(Instant now);

  ThreadKey thread_{};
  double rate_ = abi::kCallsPerSecond;
  bool paused_ = false;
  Instant changed_;
  Nanos length_{};
  // The length of the last pause, and the calls estimated for it.
  double lasted_s_ = 0;
  double estimate_ = 0;
  double owed_ = 0;  // negative after too high an estimate
};

}  // namespace spind
