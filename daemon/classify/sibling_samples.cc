#include "daemon/classify/sibling_samples.h"

namespace spind {

SiblingSamples::Family SiblingSamples::FamilyOf(const Thread& thread) {
  const Process& process = *thread.process;
  return {process.uid, process.ppid, process.comm, thread.comm, thread.tid == process.pid};
}

SiblingSamples::SiblingSamples(const Slice& slice) {
  for (const auto& [key, sums] : slice.threads) {
    const StackWeight sampled = sums.CpuSamples();
    if (sampled.samples == 0) continue;
    // Skip long-running threads: they would swamp the brief ones, and may do different things.
    const Nanos period = sampled.time / sampled.samples;
    if (sums.time[abi::kOnCpu] > 2 * period * std::max<uint64_t>(1, sums.merged.threads)) continue;
    auto& weights = weights_[FamilyOf(*key.first)];
    for (const auto& [stack, weight] : sums.stacks) {
      if (stack.bucket != abi::kOnCpu) continue;
      const Activity activity = ActivityOf(stack.Resolved().stack);
      weights[activity.kind == Activity::Kind::kSpin ? activity : Activity()] += weight.time;
    }
  }
}

std::vector<Share> SiblingSamples::SharesOf(const Thread& thread, const ThreadSums& sums) const {
  std::vector<Share> shares = spind::SharesOf(sums);
  const auto unsampled = std::find_if(shares.begin(), shares.end(), [](const Share& share) {
    return share.bucket == abi::kOnCpu && share.samples == 0;
  });
  const auto siblings =
      unsampled == shares.end() ? weights_.end() : weights_.find(FamilyOf(thread));
  if (siblings == weights_.end()) return shares;
  const Share whole = *unsampled;
  shares.erase(unsampled);
  Nanos all{};
  for (const auto& [activity, weight] : siblings->second) all += weight;
  for (const auto& [activity, weight] : siblings->second)
    shares.push_back(
        {whole.context, abi::kOnCpu, whole.seconds * Seconds(weight) / Seconds(all), 0, activity});
  return shares;
}

}  // namespace spind
