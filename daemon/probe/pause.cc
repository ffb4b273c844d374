#include "daemon/probe/pause.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace spind {
namespace {

constexpr Nanos kShortestPause = std::chrono::milliseconds(10);
constexpr Nanos kLongestPause = std::chrono::milliseconds(500);

// We know the cost of a probe only roughly, and subtracting it could leave no time at all. So we
// assume that at least this share of a window is the job's own time.
constexpr double kLeastOwnShare = 0.04;

// The seconds that probes add to one call.
double CostOfProbes(const abi::OverBudgetEvent& event, const ProbeCost& cost) {
  return Seconds(cost.emulated * event.emulated + cost.single_stepped * event.single_stepped) +
         Seconds(Nanos(event.program_ns)) / static_cast<double>(std::max<uint64_t>(1, event.calls));
}

// Returns one thread's calls per second since its last window, or 0 if no watched word counts them.
// A counter that has restarted shows too few calls, and a pointer that has moved to another array
// shows too many. So we believe only words that agree with the window's timing, and take the lowest
// count among them.
double RateFromLoopCounters(const abi::LoopCounters& loop_counters, double probes_s) {
  constexpr double kShortestCallS = 8e-9;
  if (loop_counters.calls < 2 || loop_counters.pause_ns == 0) return 0;
  const double probed_s =
      Seconds(Nanos(loop_counters.window_cpu_ns)) / static_cast<double>(loop_counters.calls - 1);
  const double longest_s = 1.25 * std::max(probed_s - probes_s, probed_s / 5);
  const double shortest_s = std::max(kShortestCallS, probed_s / 2 - probes_s);
  double calls = 0;
  for (const abi::WatchedWord& watched_word : loop_counters.watched) {
    if (watched_word.changed_at == abi::kErratic || watched_word.period == 0 ||
        watched_word.step == 0)
      continue;
    const double steps = static_cast<double>(watched_word.jump) / watched_word.step;
    const double shown = steps * watched_word.period;
    if (steps != std::floor(steps) || shown <= 0 || (calls > 0 && shown > calls)) continue;
    const double call_s = Seconds(Nanos(loop_counters.pause_cpu_ns)) / shown;
    if (call_s >= shortest_s && call_s <= longest_s) calls = shown;
  }
  return calls / Seconds(Nanos(loop_counters.pause_ns));
}

}  // namespace

void Pause::Measure(const abi::OverBudgetEvent& event, const ProbeCost& cost) {
  thread_ = ThreadKey{event.thread_key};
  const double window_s = Seconds(KernelTime(event.header.time) - changed_);
  if (length_ == Nanos(0) || window_s <= 0) return;
  const double threads = std::max<int>(1, event.threads);
  const double probes_s = CostOfProbes(event, cost);
  const auto calls = static_cast<double>(event.calls);
  rate_ = calls / std::max(window_s - probes_s * calls / threads, kLeastOwnShare * window_s);

  const double counted_rate = threads * RateFromLoopCounters(event.loop_counters, probes_s);
  if (counted_rate == 0) return;
  rate_ = counted_rate;
  owed_ += rate_ * lasted_s_ - std::exchange(estimate_, rate_ * lasted_s_);
}

Instant Pause::Begin(Instant now) {
  const bool still_hot = length_ > Nanos(0) && now - changed_ < kLongestPause;
  length_ = still_hot ? std::min(length_ * 3 / 2, kLongestPause) : kShortestPause;
  paused_ = true;
  changed_ = now;
  lasted_s_ = estimate_ = 0;
  return now + length_;
}

void Pause::Accrue(Instant now) {
  if (!paused_ || now <= changed_) return;
  const double seconds = Seconds(now - std::exchange(changed_, now));
  lasted_s_ += seconds;
  estimate_ += rate_ * seconds;
  owed_ += rate_ * seconds;
}

void Pause::End(Instant now) {
  Accrue(now);
  paused_ = false;
  changed_ = now;
}

double Pause::TakeMissed(Instant now) {
  Accrue(now);
  return owed_ > 0 ? std::exchange(owed_, 0) : 0;
}

}  // namespace spind
