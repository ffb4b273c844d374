#pragma once

#include "daemon/base/blocking_pool.h"
#include "daemon/config/options.h"
#include "daemon/counters/job_counters.h"
#include "daemon/ledger/thread_table.h"

namespace spind {

// Opens, reads and closes hardware counters. All three can block, so they run on a thread pool.
// This class has its own pool, so that a job whose files hang cannot hold up a recording.
class TargetCounters {
 public:
  using Ref = std::shared_ptr<const JobCounters>;

  TargetCounters(Loop& loop, const ThreadTable& threads, CounterPlan plan, CounterMode mode);

  // Starts counting for a recording. `done` gets null if counters are off.
  void Open(const Selection& selection, absl::AnyInvocable<void(Ref)> done);
  void Close(Ref counters);

  // With CounterMode::kAlways, the first query about a process starts its counters, and later
  // queries get the same counters. In other modes the result is null.
  Ref Standing(const Selection& selection);
  // Closes the standing counters of processes that ended a while ago.
  void Sweep();

  // If `counters` is null, `done` runs at once, with the reason why there are no counts.
  void Read(Ref counters, absl::AnyInvocable<void(v1::Hardware)> done);

 private:
  Loop& loop_;
  const ThreadTable& threads_;
  std::shared_ptr<const CounterPlan> plan_;
  CounterMode mode_;
  BlockingPool pool_;
  std::map<std::shared_ptr<const Process>, Ref> standing_;
};

}  // namespace spind
