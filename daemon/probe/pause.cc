#include "daemon/probe/pause.h"

#include <algorithm>
#include <utility>

namespace spind {
namespace {

constexpr Nanos kShortestPause = std::chrono::milliseconds(10);
constexpr Nanos kLongestPause = std::chrono::milliseconds(640);

// The cost of a probe is known only roughly, so what is left of a call has to stay positive.
constexpr double kLeastOwnShare = 0.04;

}  // namespace

Instant Pause::Begin(Instant now) {
  const bool still_hot = length_ > Nanos(0) && now - changed_ < kLongestPause;
  length_ = still_hot ? std::min(2 * length_, kLongestPause) : kShortestPause;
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
  const double threads = std::max<int>(1, burst_.threads);
  const double probed_call_s =
      Seconds(Nanos(burst_.elapsed + 1)) * threads / double{abi::kOverBudgetCalls};
  const double probes_s =
      Seconds(cost.emulated * burst_.emulated + cost.single_stepped * burst_.single_stepped);
  const double call_s = std::max(probed_call_s - probes_s, kLeastOwnShare * probed_call_s);
  return Seconds(std::exchange(unsettled_, Nanos(0))) * threads / call_s;
}

}  // namespace spind
