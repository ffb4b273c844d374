#include "daemon/ledger/ledger.h"

#include <algorithm>

namespace spind {

BucketTimes Ledger::Advance(const abi::ThreadReading& reading, Instant until) {
  BucketTimes step{};
  if (until <= until_) return step;
  const size_t current = std::min<size_t>(reading.bucket, abi::kBuckets);
  const size_t last = current == abi::kExited ? size_t{abi::kOnCpu} : current;

  Nanos excess = until_ - until;
  for (size_t bucket = 0; bucket < step.size(); ++bucket) {
    Nanos total(reading.ns[bucket]);
    if (bucket == current) total += std::max(Nanos(0), until - KernelTime(reading.bucket_since));
    step[bucket] = std::max(Nanos(0), total - reported_[bucket]);
    excess += step[bucket];
  }
  for (Nanos* part = &step[last]; excess != Nanos(0);
       part = std::max_element(step.begin(), step.end())) {
    const Nanos trimmed = std::min(excess, *part);
    *part -= trimmed;
    excess -= trimmed;
  }
  for (size_t bucket = 0; bucket < step.size(); ++bucket) reported_[bucket] += step[bucket];
  until_ = until;
  return step;
}

}  // namespace spind
