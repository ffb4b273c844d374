// The figures that a thread, a process and a whole profile all have.
#pragma once

#include <map>
#include <numeric>

#include "daemon/classify/shares.h"
#include "spind/v1/profile.pb.h"

namespace spind {

using SpinKey = std::tuple<std::string_view, std::string_view, SpinKind>;

struct SpinTotal {
  double seconds = 0;
  uint32_t threads = 0;
};

struct Totals {
  void Add(const Totals& other) {
    for (size_t i = 0; i < time.size(); ++i) time[i] += other.time[i];
    for (size_t i = 0; i < counters.size(); ++i) counters[i] += other.counters[i];
    for (const auto& [key, total] : other.spin) {
      spin[key].seconds += total.seconds;
      spin[key].threads += total.threads;
    }
    peak_pages = std::max(peak_pages, other.peak_pages);
    trimmed += other.trimmed;
    stolen += other.stolen;
    samples += other.samples;
    system_s += other.system_s;
    unsampled_s += other.unsampled_s;
    unclassified_s += other.unclassified_s;
  }

  BucketTimes time{};
  Counters counters{};
  std::map<SpinKey, SpinTotal> spin;
  uint64_t peak_pages = 0;
  Nanos trimmed{};
  Nanos stolen{};
  uint64_t samples = 0;
  double system_s = 0;
  double unsampled_s = 0;
  double unclassified_s = 0;
};

Totals TotalsOf(const ThreadSums& sums, const std::vector<Share>& shares);

void WriteCounters(const Totals& totals, v1::Counters& counters);
void WriteSpin(const Totals& totals, google::protobuf::RepeatedPtrField<v1::Spin>& list);

template <typename Message>
void WriteLedger(const Totals& totals, Message& message) {
  const auto seconds = [&](abi::Bucket bucket) { return Seconds(totals.time[bucket]); };
  double spin_s = 0;
  for (const auto& [key, total] : totals.spin) spin_s += total.seconds;
  spin_s = std::min(spin_s, seconds(abi::kOnCpu));
  v1::Ledger& ledger = *message.mutable_time();
  ledger.set_work_s(seconds(abi::kOnCpu) - spin_s);
  ledger.set_spin_s(spin_s);
  ledger.set_runqueue_s(seconds(abi::kRunqueue));
  ledger.set_blocked_s(
      Seconds(std::accumulate(&totals.time[abi::kBlockedLock], totals.time.end(), Nanos(0))));

  v1::Blocked& blocked = *message.mutable_blocked();
  blocked.set_lock_s(seconds(abi::kBlockedLock));
  blocked.set_sleep_s(seconds(abi::kBlockedSleep));
  blocked.set_io_s(seconds(abi::kBlockedIo));
  blocked.set_pipe_s(seconds(abi::kBlockedPipe));
  blocked.set_child_s(seconds(abi::kBlockedChild));
  blocked.set_page_fault_s(seconds(abi::kBlockedFault));
  blocked.set_stopped_s(seconds(abi::kBlockedStopped));
  blocked.set_other_s(seconds(abi::kBlockedOther));
  message.set_unsampled_s(totals.unsampled_s);
  message.set_stolen_s(Seconds(totals.stolen));
}

}  // namespace spind
