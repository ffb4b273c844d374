#include "daemon/engine/cut_scheduler.h"

namespace spind {
namespace {

// A node is idle while no thread starts or ends, no query comes, and it uses under a fiftieth of a
// core.
constexpr int kIdleParts = 50;
constexpr auto kRestAfter = std::chrono::milliseconds(3500);
constexpr auto kLongestRest = std::chrono::milliseconds(4500);
constexpr auto kCutsForQueriesApart = std::chrono::milliseconds(20);

// A recording sees ten times as many stacks, and keeps them all.
constexpr size_t kMaxRecordedStackBytes = 88 << 20;

}  // namespace

void CutScheduler::Tick() {
  loop_.After(kTick, [this] { Tick(); });
  if (MayRest()) return;
  if (!cutting_often_) Cut();
  source_.Sweep();
  LimitStacks();
  for (const auto& listener : on_tick_) listener();
}

bool CutScheduler::MayRest() {
  source_.CatchUp();
  const Instant now = loop_.Now();
  if (!demand_.recorded.empty() || !source_.threads().open_slice().threads.empty())
    last_active_ = now;
  return now - last_active_ > kRestAfter && now - last_cut_ < kLongestRest;
}

// After a recording, the history still holds its many stacks. Stacks are freed some seconds after
// their slices, so we drop only 2% of the history at each tick. Otherwise we would drop too much.
// As the stacks shrink we lower the limit too, but leave room for new ones.
void CutScheduler::LimitStacks() {
  const size_t used = source_.stack_bytes();
  const bool recording = !demand_.recorded.empty();
  stack_limit_ = recording ? kMaxRecordedStackBytes
                           : std::clamp(used + used / 2, kMaxStackBytes, stack_limit_);
  source_.set_max_stack_bytes(stack_limit_);
  if (used <= (recording ? stack_limit_ : kMaxStackBytes)) {
    kept_span_ = history_.span();
    return;
  }
  // The oldest slice may be longer than 2% of the history, so the steps have to add up.
  kept_span_ = std::min(kept_span_ + kTick, history_.span()) * 49 / 50;
  history_.Trim(kept_span_);
}

void CutScheduler::Cut() {
  Slice slice = source_.Cut(demand_.recorded);
  last_cut_ = slice.end;
  Nanos on_cpu{};
  for (const auto& [thread, sums] : slice.threads) on_cpu += sums.time[abi::kOnCpu];
  if (on_cpu > (slice.end - slice.begin) / kIdleParts) last_active_ = slice.end;
  for (const auto& listener : on_slice_) listener(slice);
  history_.Add(std::move(slice));
}

void CutScheduler::AfterNextCut(Task task) {
  last_active_ = loop_.Now();
  awaiting_cut_.push_back(std::move(task));
  if (awaiting_cut_.size() > 1) return;
  const auto cut = [this] {
    Cut();
    for (Task& waiting : std::exchange(awaiting_cut_, {})) waiting();
  };
  const Nanos wait = last_cut_ + kCutsForQueriesApart - last_active_;
  wait > Nanos(0) ? loop_.After(wait, cut) : cut();
}

void CutScheduler::SetDemand(Demand demand) {
  demand_ = std::move(demand);
  if (!cutting_often_) CutOften();
}

void CutScheduler::CutOften() {
  cutting_often_ = demand_.interval < kTick;
  if (!cutting_often_) return;
  loop_.After(demand_.interval, [this] {
    Cut();
    CutOften();
  });
}

}  // namespace spind
