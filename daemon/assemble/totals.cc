#include "daemon/assemble/totals.h"

#include <algorithm>

namespace spind {

Totals TotalsOf(const ThreadSums& sums, const std::vector<Share>& shares) {
  Totals totals{
      .time = sums.time, .counters = sums.counters, .trimmed = sums.trimmed, .stolen = sums.stolen};
  const double cpu_s = Seconds(Nanos(sums.counters[abi::kRuntime]));
  for (const Share& share : shares) {
    if (share.bucket != abi::kOnCpu) continue;
    totals.samples += share.samples;
    const Activity& activity = share.activity;
    if (share.samples == 0 && !share.context->stack) totals.unsampled_s += share.seconds;
    if (activity.kind == Activity::Kind::kUnclassified) totals.unclassified_s += share.seconds;
    if (activity.kind != Activity::Kind::kSpin) continue;
    SpinTotal& spin = totals.spin[{activity.runtime, activity.library, activity.spin_kind}];
    spin = {spin.seconds + share.seconds, 1};
  }
  totals.unsampled_s = std::max(totals.unsampled_s, Seconds(sums.merged.unsampled));
  totals.system_s = cpu_s * SystemShare(sums);
  return totals;
}

void WriteCounters(const Totals& totals, v1::Counters& counters) {
  counters.set_user_s(
      std::max(0.0, Seconds(Nanos(totals.counters[abi::kRuntime])) - totals.system_s));
  counters.set_system_s(totals.system_s);
  counters.set_minor_faults(totals.counters[abi::kMinorFaults]);
  counters.set_major_faults(totals.counters[abi::kMajorFaults]);
  counters.set_voluntary_switches(totals.counters[abi::kVoluntarySwitches]);
  counters.set_involuntary_switches(totals.counters[abi::kInvoluntarySwitches]);
  counters.set_peak_memory_bytes(totals.peak_pages * getpagesize());
  counters.set_migrations(totals.counters[abi::kMigrations]);
  counters.set_tracing_s(Seconds(Nanos(totals.counters[abi::kTracingNs])));
  constexpr uint64_t kBlockBytes = 512;
  counters.set_blocks_read(totals.counters[abi::kBytesRead] / kBlockBytes);
  counters.set_blocks_written(totals.counters[abi::kBytesWritten] / kBlockBytes);
}

void WriteSpin(const Totals& totals, google::protobuf::RepeatedPtrField<v1::Spin>& list) {
  for (const auto& [key, total] : totals.spin) {
    v1::Spin& spin = *list.Add();
    spin.set_runtime(std::string(std::get<0>(key)));
    spin.set_library(std::string(std::get<1>(key)));
    spin.set_kind(NameOf(std::get<2>(key)));
    spin.set_seconds(total.seconds);
    spin.set_threads(total.threads);
  }
  std::stable_sort(
      list.pointer_begin(), list.pointer_end(),
      [](const v1::Spin* a, const v1::Spin* b) { return a->seconds() > b->seconds(); });
}

}  // namespace spind
