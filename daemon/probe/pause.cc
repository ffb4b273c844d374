#include "daemon/probe/pause.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace spind {
namespace {

constexpr Nanos kShortestPause = std::chrono::milliseconds(10);
constexpr Nanos kLongestPause = std::chrono::milliseconds(500);

constexpr double kLongestExtrapolationS = 1;

// A generous guess, for use until a window has shown what probes add to a call.
constexpr double kUsualCallCostS = 5e-6;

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

bool Agree(double a, double b) { return std::min(a, b) >= 0.8 * std::max(a, b); }

// Whether one thread's `rate` in a window may stand for the pause before it.
bool IsTrustworthy(double rate, const abi::LoopCounters& loop_counters, double probes_s) {
  if (loop_counters.calls < 2 || loop_counters.pause_ns == 0) return false;
  const double own_s =
      Seconds(Nanos(loop_counters.window_cpu_ns)) / static_cast<double>(loop_counters.calls - 1) -
      probes_s;
  // A call runs about 0.3 us slower after a trap, so short calls cannot be timed.
  if (own_s < std::max(2e-6, probes_s / 2)) return false;
  // The thread's CPU time must give the same count as the wall clock. It does not if the thread
  // calls in bursts, or if it had to share its CPU during the pause.
  return Agree(rate * Seconds(Nanos(loop_counters.pause_ns)),
               Seconds(Nanos(loop_counters.pause_cpu_ns)) / own_s);
}

}  // namespace

Pause::Pause(ProbedFunction::Purpose purpose)
    : extrapolates_(purpose == ProbedFunction::Purpose::kIntervals),
      window_calls_(extrapolates_ ? abi::kDispatchesPerSecond / 2 : abi::kWindowCalls),
      call_cost_s_(kUsualCallCostS) {}

void Pause::Measure(const abi::OverBudgetEvent& event, const ProbeCost& cost) {
  thread_ = ThreadKey{event.thread_key};
  const double window_s = Seconds(KernelTime(event.header.time) - changed_);
  if (const auto gaps = static_cast<double>(event.loop_counters.calls) - 1; gaps > 0) {
    const double probed_s = Seconds(Nanos(event.loop_counters.window_cpu_ns));
    owed_.fast_s +=
        std::max(probed_s - gaps * CostOfProbes(event, cost), kLeastOwnShare * probed_s);
    // Outside a window, only the calls that exceed the budget are watched.
    owed_.fast_calls += gaps + (length_ == Nanos(0) ? probed_s * double{abi::kCallsPerSecond} : 0);
  }
  if (length_ == Nanos(0) || paused_) return;
  tripped_ = KernelTime(event.header.time);
  const double threads = std::max<int>(1, event.threads);
  const double probes_s = call_cost_s_ = CostOfProbes(event, cost);
  const auto calls = static_cast<double>(event.calls);
  // A window that stayed open for long was within its budget for most of that time.
  window_calls_ = std::min(calls, 2 * threads * double{abi::kWindowCalls});

  const double counted_rate = threads * RateFromLoopCounters(event.loop_counters, probes_s);
  if (counted_rate > 0) return EstimateLastPause(rate_ = counted_rate);
  if (window_s <= 0) return;
  const double before = std::exchange(
      rate_, calls / std::max(window_s - probes_s * calls / threads, kLeastOwnShare * window_s));
  if (extrapolates_ || ((before == 0 || Agree(before, rate_)) &&
                        IsTrustworthy(rate_ / threads, event.loop_counters, probes_s))) {
    EstimateLastPause(rate_);
  }
}

void Pause::EstimateLastPause(double rate) {
  owed_.estimated += rate * lasted_s_ - std::exchange(estimate_, 0);
  owed_.blind_s -= std::exchange(lasted_s_, 0);
}

Instant Pause::Begin(Instant now) {
  const bool still_hot = length_ > Nanos(0) && now - changed_ < kLongestPause;
  length_ = still_hot ? std::min(length_ * 3 / 2, kLongestPause) : kShortestPause;
  lateness_ = now - std::exchange(tripped_, std::nullopt).value_or(now);
  paused_ = true;
  changed_ = now;
  lasted_s_ = estimate_ = 0;
  return now + length_;
}

Nanos Pause::WindowCost() const {
  return lateness_ + Nanos(std::llround(1e9 * window_calls_ * call_cost_s_));
}

void Pause::Accrue(Instant now) {
  if (!paused_ || now <= changed_) return;
  const double seconds = Seconds(now - std::exchange(changed_, now));
  lasted_s_ += seconds;
  const double estimate = extrapolates_ ? rate_ * std::min(lasted_s_, kLongestExtrapolationS) : 0;
  owed_.Add({0, estimate - std::exchange(estimate_, estimate), seconds, seconds});
}

void Pause::End(Instant now) {
  Accrue(now);
  paused_ = false;
  changed_ = now;
}

CallCount Pause::TakeMissed(Instant now) {
  Accrue(now);
  const double excess = std::min(0.0, owed_.estimated);
  owed_.estimated -= excess;
  return std::exchange(owed_, {.estimated = excess});
}

}  // namespace spind
