#include "daemon/engine/target_counters.h"

namespace spind {
namespace {

constexpr int kMaxCounterThreads = 32;
constexpr size_t kMaxStandingCounters = 256;
constexpr auto kKeepCounters = std::chrono::seconds(60);

}  // namespace

TargetCounters::TargetCounters(Loop& loop, const ThreadTable& threads, CounterPlan plan,
                               CounterMode mode)
    : loop_(loop),
      threads_(threads),
      plan_(std::make_shared<CounterPlan>(std::move(plan))),
      mode_(mode),
      pool_(loop, kMaxCounterThreads) {}

void TargetCounters::Open(const Selection& selection, absl::AnyInvocable<void(Ref)> done) {
  std::vector<pid_t> tids;
  for (const Thread* thread : threads_.Live(selection)) tids.push_back(thread->tid);
  pool_.Run(
      [tids = std::move(tids), plan = mode_ == CounterMode::kNever ? nullptr : plan_] {
        return plan ? std::make_shared<JobCounters>(plan, tids) : nullptr;
      },
      std::move(done));
}

void TargetCounters::Close(Ref counters) {
  pool_.Run([closing = std::move(counters)] {});
}

TargetCounters::Ref TargetCounters::Standing(const Selection& selection) {
  const std::shared_ptr<const Process>& root = selection.target.root;
  if (mode_ != CounterMode::kAlways || !root || !selection.target.more_roots.empty())
    return nullptr;
  if (const auto found = standing_.find(root); found != standing_.end()) return found->second;
  if (standing_.size() == kMaxStandingCounters || !threads_.IsRunning(selection)) return nullptr;
  standing_[root] = nullptr;
  Open({{root}, Viewer::User(root->uid)},
       [this, root](Ref counters) { standing_[root] = std::move(counters); });
  return nullptr;
}

void TargetCounters::Sweep() {
  std::erase_if(standing_, [this](auto& entry) {
    const std::optional<Instant>& end = entry.first->end;
    if (!end || loop_.Now() - *end < kKeepCounters ||
        threads_.IsRunning({{entry.first}, Viewer::Everyone()}))
      return false;
    Close(std::move(entry.second));
    return true;
  });
}

void TargetCounters::Read(Ref counters, absl::AnyInvocable<void(v1::Hardware)> done) {
  if (counters)
    return pool_.Run([counters = std::move(counters)] { return counters->Read(); },
                     std::move(done));
  v1::Hardware none;
  none.set_unavailable(
      mode_ == CounterMode::kNever ? "the daemon has them off"
      : mode_ == CounterMode::kAlways
          ? "a running job is counted from the first question about it, so ask again"
          : "only `spinctl run` and `spinctl record` count them");
  done(std::move(none));
}

}  // namespace spind
