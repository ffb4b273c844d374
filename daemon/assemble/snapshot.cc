#include "daemon/assemble/snapshot.h"

namespace spind {
namespace {

// Copies each record once, so that the copies are shared just as the originals were.
class Copier {
 public:
  std::shared_ptr<Process> Copy(const Process& process) {
    std::shared_ptr<Process>& copy = processes_[&process];
    if (copy) return copy;
    copy = std::make_shared<Process>(process);
    copy->parent = nullptr;
    if (process.settings) copy->settings = std::make_shared<LateSettings>(*process.settings);
    if (process.placement) copy->placement = std::make_shared<Placement>(*process.placement);
    if (const BatchJob* job = process.job())
      copy->placement->job = std::make_shared<BatchJob>(*job);
    return copy;
  }

  std::shared_ptr<const Thread> Copy(const std::shared_ptr<const Thread>& thread) {
    std::shared_ptr<Thread>& copy = threads_[thread];
    if (copy) return copy;
    copy = std::make_shared<Thread>(*thread);
    copy->process = Copy(*thread->process);
    if (thread->creator)
      copy->creator =
          std::make_shared<PendingContext>(PendingContext{Final(thread->creator->context), true});
    return copy;
  }

  void MakeFinal(ThreadSums& sums) {
    std::vector<std::pair<StackKey, StackWeight>> changed;
    absl::erase_if(sums.stacks, [&](const auto& entry) {
      const auto& [key, weight] = entry;
      if (!key.pending && IsFinal(key.context.stack)) return false;
      changed.emplace_back(StackKey{Final(key.Resolved()), nullptr, key.bucket}, weight);
      return true;
    });
    for (auto& [key, weight] : changed) sums.AddStack(std::move(key), weight);
    for (Step& step : sums.steps) {
      step.waker = step.ResolvedWaker();
      step.stack = Final(step.ResolvedStack());
      step.pending = nullptr;
    }
  }

 private:
  SampleContext Final(SampleContext context) {
    context.stack = Final(context.stack);
    return context;
  }

  Stack Final(const Stack& stack) {
    if (IsFinal(stack)) return stack;
    if (const auto found = stacks_.find(stack); found != stacks_.end()) return found->second;
    LocationRef location = stack->location;
    if (location->lookup == Location::Lookup::kPending) {
      location = std::make_shared<Location>(*location);
      location->lookup = Location::Lookup::kFailed;
    }
    const Stack copy = std::make_shared<StackNode>(StackNode{Final(stack->caller), location});
    return stacks_[stack] = copy;
  }

  absl::flat_hash_map<const Process*, std::shared_ptr<Process>> processes_;
  absl::flat_hash_map<std::shared_ptr<const Thread>, std::shared_ptr<Thread>> threads_;
  absl::flat_hash_map<Stack, Stack> stacks_;
};

}  // namespace

Snapshot Snapshot::Take(std::vector<Slice> slices, const Selection& selection) {
  Copier copier;
  for (Slice& slice : slices) {
    slice.Withhold(selection.viewer);
    auto originals = std::exchange(slice.threads, {});
    slice.threads.reserve(originals.size());
    for (auto& [key, sums] : originals) {
      if (key.first->is_launcher && selection.target.root) continue;
      copier.MakeFinal(sums);
      slice.threads.emplace(Slice::Key(copier.Copy(key.first), key.second), std::move(sums));
    }
  }
  const auto& root = selection.target.root;
  return {std::move(slices), root ? copier.Copy(*root) : nullptr};
}

}  // namespace spind
