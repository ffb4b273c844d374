#include "daemon/jobs/meters.h"

#include "daemon/assemble/totals.h"
#include "daemon/classify/sibling_samples.h"

namespace spind {
namespace {

constexpr Nanos kLag = std::chrono::seconds(3);
constexpr Nanos kLongestLag = std::chrono::seconds(15);
// Long enough for a few scrapes to see a job's last value.
constexpr auto kKeepMeter = std::chrono::minutes(5);
constexpr size_t kMaxMeters = 1024;

void CountCalls(const ThreadSums& sums, Meters::Meter& meter) {
  for (const auto& [key, count] : sums.calls) {
    const Routine* routine = ProbedFunctions()[key.probe_id].routine;
    if (routine == nullptr) continue;
    Meters::Calls& calls = meter.calls[routine->name];
    const auto counted = static_cast<double>(count.counted);
    const double flops = key.shape ? routine->Flops(*key.shape).value_or(0) * counted : 0;
    calls.counted += counted;
    calls.counted_flops += flops;
    calls.estimated += count.estimated;
    // We assume that uncounted calls were as large as counted ones.
    calls.flops += flops + count.estimated * calls.counted_flops / std::max(calls.counted, 1.0);
  }
}

}  // namespace

Meters::Meter& Meters::MeterOf(const Key& key) {
  return meters_[meters_.size() < kMaxMeters || meters_.contains(key) ? key
                                                                      : Key(kOthers, std::nullopt)];
}

void Meters::Add(const Slice& slice) {
  const Instant now = slice.end;
  // Queries make short slices, in which a busy thread may have no sample. So we merge short slices.
  if (!waiting_.empty() && waiting_.back().end - waiting_.back().begin < kLag / 4) {
    waiting_.back().Append(slice);
  } else {
    waiting_.push_back(slice);
  }
  for (; now - waiting_.front().end > kLag; waiting_.pop_front()) {
    const Slice& oldest = waiting_.front();
    if (now - oldest.end <= kLongestLag && !oldest.IsFinal()) break;
    Count(oldest);
  }
  std::erase_if(meters_,
                [&](const auto& entry) { return now - entry.second.last_alive > kKeepMeter; });
}

void Meters::Count(const Slice& slice) {
  const SiblingSamples siblings(slice);
  for (const auto& [key, sums] : slice.threads) {
    const BatchJob* job = key.first->process->job();
    Meter& meter = MeterOf({job != nullptr && job->owner == key.second ? job->id : "", key.second});
    const Totals totals = TotalsOf(sums, siblings.SharesOf(*key.first, sums));
    for (const auto& [where, spin] : totals.spin)
      meter.spin[std::string(std::get<0>(where))] += spin.seconds;
    v1::Thread ledger;
    WriteLedger(totals, ledger);
    meter.spin_s += ledger.time().spin_s();
    meter.work_s += ledger.time().work_s();
    meter.runqueue_s += ledger.time().runqueue_s();
    meter.blocked_s += ledger.time().blocked_s();
    meter.unknown_s += totals.unsampled_s + totals.unclassified_s;
    meter.tracing_s += Seconds(Nanos(sums.counters[abi::kTracingNs]));
    meter.last_alive = slice.end;
    CountCalls(sums, meter);
  }
}

void Meters::SetFindings(const BatchJob& job,
                         std::map<std::string, std::pair<double, double>> findings) {
  const Key key(job.id, job.owner);
  if (meters_.size() >= kMaxMeters && !meters_.contains(key)) return;
  Meter& meter = meters_[key];
  meter.findings = std::move(findings);
  meter.last_alive = Clock::now();
}

}  // namespace spind
