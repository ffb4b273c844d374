#include "daemon/model/timed.h"

namespace spind {

void TimedSums::Add(const abi::Timer& timer) {
  paused = paused || timer.closed_window != 0;
  if (timer.timed > 0 && (sums.timed == 0 || timer.least_ns < sums.least_ns))
    sums.least_ns = timer.least_ns;
  sums.calls += timer.calls;
  sums.timed += timer.timed;
  sums.ns += timer.ns;
  sums.outer.ns += timer.outer.ns;
  sums.outer.cpu_ns += timer.outer.cpu_ns;
  sums.outer.runqueue_ns += timer.outer.runqueue_ns;
  sums.outer.blocked_ns += timer.outer.blocked_ns;
  for (int i = 0; i < abi::kDurationClasses; ++i) sums.histogram[i] += timer.histogram[i];
  if (timer.slowest.ns <= sums.slowest.ns) return;
  sums.slowest = timer.slowest;
  sums.slowest_began = timer.slowest_began;
  sums.slowest_thread = timer.slowest_thread;
  sums.slowest_pid = timer.slowest_pid;
  sums.slowest_tid = timer.slowest_tid;
}

}  // namespace spind
