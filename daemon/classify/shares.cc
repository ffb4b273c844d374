#include "daemon/classify/shares.h"

#include "lib/catalog/runtimes.h"

namespace spind {

std::vector<Share> SharesOf(const ThreadSums& sums) {
  static const SampleContext kNoContext;
  BucketTimes sampled{};
  for (const auto& [key, weight] : sums.stacks) sampled[key.bucket] += weight.time;

  // A hypervisor takes the CPU wherever the thread happens to be running. So stolen time goes to
  // the stacks that were on a CPU, and not to those that were preempted.
  BucketTimes time = sums.time;
  const Nanos stolen = sampled[abi::kOnCpu] > Nanos(0) ? sums.stolen : Nanos(0);
  time[abi::kRunqueue] -= stolen;

  std::vector<Share> shares;
  for (const auto& [key, weight] : sums.stacks) {
    const double part = Seconds(weight.time) / Seconds(sampled[key.bucket]);
    const SampleContext& context = key.Resolved();
    shares.push_back({&context, key.bucket, part * Seconds(time[key.bucket]), weight.samples,
                      key.bucket == abi::kOnCpu ? ActivityOf(context.stack) : Activity{}});
    if (key.bucket == abi::kOnCpu && stolen > Nanos(0))
      shares.push_back({&context, abi::kRunqueue, part * Seconds(stolen), 0, {}});
  }
  for (size_t bucket = 0; bucket < sampled.size(); ++bucket) {
    if (sampled[bucket] > Nanos(0) || time[bucket] == Nanos(0)) continue;
    shares.push_back({&kNoContext, static_cast<abi::Bucket>(bucket), Seconds(time[bucket]), 0, {}});
  }
  return shares;
}

namespace {

// How a thread's time relates to one runtime's parallel regions.
struct Involvement {
  double leading_s = 0;  // inside the runtime, called by the program
  double serving_s = 0;  // as a worker, serving a dispatch
  // In the wait for a dispatch.
  double idle_spin_s = 0;
  double idle_queued_s = 0;
  double life_s = 0;
};

Involvement InvolvementIn(const Module& runtime, const std::vector<Share>& shares) {
  Involvement involvement;
  for (const Share& share : shares) {
    involvement.life_s += share.seconds;
    const StackNode* outermost = nullptr;
    bool runs_job = false;
    bool runs_program = false;  // false if the runtime runs only its own code, as at start-up
    for (const StackNode* node = share.context->stack.get(); node != nullptr;
         node = node->caller.get()) {
      const Module* module = node->location->module.get();
      if (outermost == nullptr && module != nullptr && module != &runtime)
        runs_program = runs_program || module->path.find("/libc.so") == std::string::npos;
      if (module != &runtime) continue;
      runs_job = runs_job || (outermost == nullptr && KindInTeam(node) != SpinKind::kIdle);
      outermost = node;
    }
    if (outermost == nullptr) continue;
    const bool works = share.bucket == abi::kOnCpu && share.activity.kind != Activity::Kind::kSpin;
    if (KindInTeam(outermost) == SpinKind::kSync) {
      if (!works || runs_program) involvement.leading_s += share.seconds;
    } else if (works || runs_job) {
      involvement.serving_s += share.seconds;
    } else if (share.bucket == abi::kOnCpu) {
      involvement.idle_spin_s += share.seconds;
    } else if (share.bucket == abi::kRunqueue) {
      involvement.idle_queued_s += share.seconds;
    }
  }
  return involvement;
}

}  // namespace

void SplitEarlyFinishes(const Module& runtime, std::vector<std::vector<Share>>& threads) {
  if (RuntimeOf(runtime.info.runtime()).waiting != Waiting::kTasks) return;
  std::vector<Involvement> involvements;
  double regions_s = 0;
  for (const std::vector<Share>& shares : threads) {
    regions_s =
        std::max(regions_s, involvements.emplace_back(InvolvementIn(runtime, shares)).leading_s);
  }
  for (size_t i = 0; i < threads.size(); ++i) {
    const Involvement& worker = involvements[i];
    if (worker.idle_spin_s <= 0) continue;
    // A worker that has lost its CPU stays in the wait when a region begins, and that is no spin.
    // Other programs take CPUs at any time, so regions get their share of the queueing.
    const double queued_s = worker.idle_queued_s * std::min(1.0, regions_s / worker.life_s);
    const double part =
        std::min(1.0, (regions_s - worker.serving_s - queued_s) / worker.idle_spin_s);
    if (part <= 0) continue;
    std::vector<Share> early;
    for (Share& share : threads[i]) {
      if (share.activity.spin_kind != SpinKind::kIdle || share.activity.library != runtime.path)
        continue;
      Share& copy = early.emplace_back(share);
      copy.activity.spin_kind = SpinKind::kSync;
      copy.seconds *= part;
      copy.samples = 0;
      share.seconds -= copy.seconds;
    }
    threads[i].insert(threads[i].end(), early.begin(), early.end());
  }
}

}  // namespace spind
