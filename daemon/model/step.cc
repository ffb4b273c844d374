#include "daemon/model/step.h"

namespace spind {

bool Step::IsAtTick() const {
  if (period == Nanos(0)) return false;
  if (bucket != abi::kOnCpu)
    return from.time_since_epoch() / period != until.time_since_epoch() / period;
  return (from.time_since_epoch() + period / 4) % period < period / 2;
}

void AddStep(Steps& steps, Step step) {
  if (!steps.empty() && steps.back().from == step.from && steps.back().thread == step.thread &&
      steps.back().period == Nanos(0) && step.bucket != Step::kRetries) {
    steps.pop_back();
  }
  steps.push_back(std::move(step));
}

void Thin(Steps& steps, Nanos period) {
  constexpr auto kLong = std::chrono::milliseconds(500);
  constexpr auto kRecent = std::chrono::seconds(5);
  if (steps.empty()) return;
  const Instant end = steps.back().until;
  Steps kept;
  for (Step& step : steps) {
    bool at_tick = step.period != Nanos(0);
    while (step.period != Nanos(0) && step.period < period) {
      step.period *= 2;
      at_tick = at_tick && step.IsAtTick();
    }
    const Nanos length = step.until - step.from;
    if (at_tick || length >= period || step.until == end ||
        (length >= kLong && end - step.until < kRecent))
      kept.push_back(std::move(step));
  }
  kept.shrink_to_fit();
  steps = std::move(kept);
}

}  // namespace spind
