#pragma once

#include "daemon/collect/uprobes.h"
#include "daemon/model/slice.h"
#include "lib/catalog/probes.h"

namespace spind {

// The governor's arithmetic for one function of one process. It decides how long the probes stay
// off, and estimates how many calls the process made meanwhile.
//
// The window after a pause gives the estimate for that pause. If the caller has a loop counter, we
// see how far it moved. Otherwise we use the call rate from when the window opened until it went
// over budget, but only if that rate can be trusted. A pause with no estimate is blind.
//
// Dispatches are different. We need only their rough number, so we trust every rate, and we also
// extrapolate it into the next pause.
class Pause {
 public:
  explicit Pause(ProbedFunction::Purpose purpose);

  // Learns from the window that `event` ends. Probes slow the calls that they count, so the rate is
  // corrected for their `cost`.
  void Measure(const abi::OverBudgetEvent& event, const ProbeCost& cost);

  // Starts a pause at `now`, and returns the earliest time to put the probes back. Pauses start
  // short and grow while the excess lasts.
  Instant Begin(Instant now);
  void End(Instant now);

  // What we expect the next window to cost the process, going by the last.
  Nanos WindowCost() const;

  // Returns what was missed since the last TakeMissed.
  CallCount TakeMissed(Instant now);

  // The thread that went over budget, if any did.
  ThreadKey thread() const { return thread_; }

 private:
  void Accrue(Instant now);
  void EstimateLastPause(double rate);

  bool extrapolates_;
  ThreadKey thread_{};
  double rate_ = 0;  // in the last window
  bool paused_ = false;
  Instant changed_;
  Nanos length_{};
  std::optional<Instant> tripped_;  // when the open window went over budget
  double window_calls_;
  double call_cost_s_;
  Nanos lateness_{};  // from the last window's going over budget until we closed it
  // The length of the last pause, and the calls estimated for it.
  double lasted_s_ = 0;
  double estimate_ = 0;
  CallCount owed_;  // `estimated` is negative after too high an estimate
};

}  // namespace spind
