#include "daemon/probe/pause.h"

#include <algorithm>
#include <utility>

namespace spind {
namespace {

constexpr Nanos kShortestPause = std::chrono::milliseconds(10);
constexpr Nanos kLongestPause = std::chrono::milliseconds(500);

// The cost of a probe is known only roughly, so what is left of a call has to stay positive.
constexpr double kLeastOwnShare = 0.04;

}  // namespace

void Pause::Measure(const abi::OverBudgetEvent& event) {
  burst_ = event;
  window_ = length_ > Nanos(0) ? KernelTime(event.header.time) - changed_ : Nanos(0);
}

Instant Pause::Begin(Instant now) {
  const bool still_hot = length_ > Nanos(0) && now - changed_ < kLongestPause;
  length_ = still_hot ? std::min(length_ * 3 / 2, kLongestPause) : kShortestPause;
  paused_ = true;
  changed_ = now;
  return now + length_;
}

void Pause::End(Instant now) {
  if (std::exchange(paused_, false)) unsettled_ += now - changed_;
  changed_ = now;
}

double Pause::TakeMissed(Instant now, const ProbeCost& cost) {
  if (paused_ && now > changed_) unsettled_ += now - std::exchange(changed_, now);
  const double missed_s = Seconds(std::exchange(unsettled_, Nanos(0)));
  if (window_ <= Nanos(0)) return missed_s * double{abi::kCallsPerSecond};
  const auto calls = static_cast<double>(burst_.calls);
  const Nanos traps = cost.emulated * burst_.emulated + cost.single_stepped * burst_.single_stepped;
  const double probes_s =
      Seconds(traps * burst_.calls + Nanos(burst_.program_ns)) / std::max<int>(1, burst_.threads);
  return missed_s * calls /
         std::max(Seconds(window_) - probes_s, kLeastOwnShare * Seconds(window_));
}

}  // namespace spind
