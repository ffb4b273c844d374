#include "daemon/history/shares.h"

namespace spind {

std::vector<Share> SharesOf(const ThreadSums& sums) {
  static const Trace kNoTrace;
  BucketTimes sampled{};
  for (const auto& [key, weight] : sums.stacks) sampled[key.bucket] += weight.time;

  std::vector<Share> shares;
  for (const auto& [key, weight] : sums.stacks) {
    const double part = Seconds(weight.time) / Seconds(sampled[key.bucket]);
    const Trace& trace = key.Resolved();
    shares.push_back({&trace, key.bucket, part * Seconds(sums.time[key.bucket]), weight.samples,
                      key.bucket == abi::kOnCpu ? ActivityOf(trace.stack) : Activity{}});
  }
  for (size_t bucket = 0; bucket < sampled.size(); ++bucket) {
    if (sampled[bucket] > Nanos(0) || sums.time[bucket] == Nanos(0)) continue;
    shares.push_back(
        {&kNoTrace, static_cast<abi::Bucket>(bucket), Seconds(sums.time[bucket]), 0, {}});
  }
  return shares;
}

}  // namespace spind
