#include "daemon/ledger/ledger.h"

#include <algorithm>

namespace spind {
namespace {

// A reading's totals, corrected for any switch that the kernel programs missed.
struct Mended {
  BucketTimes totals;
  size_t bucket;
  Instant since;
};

Mended Mend(const abi::ThreadReading& reading) {
  Mended mended{.bucket = std::min<size_t>(reading.bucket, abi::kExited),
                .since = KernelTime(reading.bucket_since)};
  for (size_t i = 0; i < mended.totals.size(); ++i) mended.totals[i] = Nanos(reading.ns[i]);
  if (reading.misplaced == 0 || mended.bucket == abi::kExited) return mended;
  // The scheduler's own count of running time says when the thread arrived or left.
  const Nanos ran(reading.ran_ns);
  const Instant moved =
      std::max(mended.since, reading.found_in == abi::kOnCpu ? KernelTime(reading.time) - ran
                                                             : mended.since + ran);
  mended.totals[mended.bucket] += moved - mended.since;
  return {mended.totals, reading.found_in, moved};
}

}  // namespace

Ledger::Step Ledger::Advance(const abi::ThreadReading& reading, Instant until) {
  if (until <= until_) return {};
  auto [totals, current, since] = Mend(reading);
  const Nanos stay = std::max(Nanos(0), until - since);
  if (current != abi::kExited) totals[current] += stay;
  const size_t last = current == abi::kExited ? size_t{abi::kOnCpu} : current;

  BucketTimes step{};
  Nanos excess = until_ - until;
  for (size_t bucket = 0; bucket < step.size(); ++bucket)
    excess += step[bucket] = std::max(Nanos(0), totals[bucket] - reported_[bucket]);
  for (Nanos* part = &step[last]; excess != Nanos(0);
       part = std::max_element(step.begin(), step.end())) {
    const Nanos cut = std::min(excess, *part);
    *part -= cut;
    excess -= cut;
  }
  for (size_t bucket = 0; bucket < step.size(); ++bucket) reported_[bucket] += step[bucket];
  const Nanos lateness = std::max(since, KernelTime(reading.time)) - until;
  until_ = until;

  // The kernel does not say when a sleeping thread was frozen, so we count all of this step's part
  // of the wait as frozen. The step in which the thread is thawed errs the other way.
  if (reading.frozen != 0) {
    const Nanos frozen = std::min(step[last], stay);
    step[last] -= frozen;
    step[abi::kBlockedStopped] += frozen;
  }
  // The kernel learns of stolen time only afterwards, so a later step may have to take it on.
  const Nanos stolen = std::clamp(Nanos(reading.stolen_ns) - stolen_, Nanos(0), step[abi::kOnCpu]);
  stolen_ += stolen;
  step[abi::kOnCpu] -= stolen;
  step[abi::kRunqueue] += stolen;
  return {step, NewlyTrimmed(totals, lateness), stolen};
}

// A late reading includes time that belongs to the next step. Trimming that time is not an error.
Nanos Ledger::NewlyTrimmed(const BucketTimes& totals, Nanos lateness) {
  Nanos left_out{};
  Nanos made_up{};
  for (size_t bucket = 0; bucket < totals.size(); ++bucket) {
    left_out += std::max(Nanos(0), totals[bucket] - reported_[bucket]);
    made_up += std::max(Nanos(0), reported_[bucket] - totals[bucket]);
  }
  worst_lateness_ = std::max(worst_lateness_, lateness);
  const Nanos trimmed = std::max(trimmed_, std::max(left_out, made_up) - worst_lateness_);
  return trimmed - std::exchange(trimmed_, trimmed);
}

}  // namespace spind
