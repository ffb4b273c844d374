#include "daemon/history/profile_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <map>
#include <numeric>

#include "daemon/base/text.h"
#include "daemon/history/call_totals.h"
#include "daemon/history/runtime_list.h"
#include "daemon/history/stack_table.h"

namespace spind {
namespace {

using SpinKey = std::tuple<std::string_view, std::string_view, std::string_view>;

struct SpinTotal {
  double seconds = 0;
  uint32_t threads = 0;
};

// The figures that a thread, a process and a whole profile all have.
struct Totals {
  void Add(const Totals& other) {
    for (size_t i = 0; i < time.size(); ++i) time[i] += other.time[i];
    for (size_t i = 0; i < counters.size(); ++i) counters[i] += other.counters[i];
    for (const auto& [key, total] : other.spin) {
      spin[key].seconds += total.seconds;
      spin[key].threads += total.threads;
    }
    peak_pages = std::max(peak_pages, other.peak_pages);
    samples += other.samples;
    system_s += other.system_s;
    unsampled_s += other.unsampled_s;
    unclassified_s += other.unclassified_s;
  }

  BucketTimes time{};
  Counters counters{};
  std::map<SpinKey, SpinTotal> spin;
  uint64_t peak_pages = 0;
  uint64_t samples = 0;
  double system_s = 0;
  double unsampled_s = 0;
  double unclassified_s = 0;
};

Totals TotalsOf(const ThreadSums& sums, const std::vector<Share>& shares) {
  Totals totals{sums.time, sums.counters};
  const double cpu_s = Seconds(sums.time[abi::kOnCpu]);
  for (const Share& share : shares) {
    if (share.bucket != abi::kOnCpu) continue;
    totals.samples += share.samples;
    const Activity& activity = share.activity;
    if (share.samples == 0 && !share.trace->stack) totals.unsampled_s += share.seconds;
    if (activity.kind == Activity::Kind::kUnclassified) totals.unclassified_s += share.seconds;
    if (activity.kind != Activity::Kind::kSpin) continue;
    SpinTotal& spin = totals.spin[{activity.runtime, activity.library, activity.spin_kind}];
    spin = {spin.seconds + share.seconds, 1};
  }
  // As getrusage does: the ticks give the proportion of system time, and nothing more.
  const auto system_ticks = static_cast<double>(sums.counters[abi::kSystemTicks]);
  const auto user_ticks = static_cast<double>(sums.counters[abi::kUserTicks]);
  if (system_ticks > 0) totals.system_s = cpu_s * (system_ticks / (system_ticks + user_ticks));
  return totals;
}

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
}

void WriteCounters(const Totals& totals, v1::Counters& counters) {
  counters.set_user_s(std::max(0.0, Seconds(totals.time[abi::kOnCpu]) - totals.system_s));
  counters.set_system_s(totals.system_s);
  counters.set_minor_faults(totals.counters[abi::kMinorFaults]);
  counters.set_major_faults(totals.counters[abi::kMajorFaults]);
  counters.set_voluntary_switches(totals.counters[abi::kVoluntarySwitches]);
  counters.set_involuntary_switches(totals.counters[abi::kInvoluntarySwitches]);
  counters.set_peak_memory_bytes(totals.peak_pages * getpagesize());
}

void WriteSpin(const Totals& totals, google::protobuf::RepeatedPtrField<v1::Spin>& list) {
  for (const auto& [key, total] : totals.spin) {
    v1::Spin& spin = *list.Add();
    spin.set_runtime(std::string(std::get<0>(key)));
    spin.set_library(std::string(std::get<1>(key)));
    spin.set_kind(std::string(std::get<2>(key)));
    spin.set_seconds(total.seconds);
    spin.set_threads(total.threads);
  }
  std::stable_sort(
      list.pointer_begin(), list.pointer_end(),
      [](const v1::Spin* a, const v1::Spin* b) { return a->seconds() > b->seconds(); });
}

// A mask can name CPUs that the machine could have, but has not.
void WriteCpus(const CpuMask& mask, v1::Thread& thread) {
  static const int64_t kCpus = std::min<int64_t>(sysconf(_SC_NPROCESSORS_CONF), 64 * mask.size());
  const auto has = [&](int cpu) {
    return cpu >= 0 && cpu < kCpus && (mask[cpu / 64] >> cpu % 64 & 1) != 0;
  };
  std::string& list = *thread.mutable_cpus();
  for (int cpu = 0; cpu < kCpus; ++cpu) {
    if (!has(cpu)) continue;
    thread.set_cpus_allowed(thread.cpus_allowed() + 1);
    if (!has(cpu - 1)) {
      list += fmt::format("{}{}", list.empty() ? "" : ",", cpu);
    } else if (!has(cpu + 1)) {
      list += fmt::format("-{}", cpu);
    }
  }
}

struct ByStart {
  template <typename Record>
  bool operator()(const Record* a, const Record* b) const {
    return std::tie(a->start, a->key) < std::tie(b->start, b->key);
  }
};

using ThreadsOfProcess = std::map<const Thread*, ThreadSums, ByStart>;

class Builder {
 public:
  Builder(const Slice& slice, bool with_stacks)
      : begin_(slice.end), end_(slice.begin), limit_(slice.end) {
    for (const auto& [key, sums] : slice.threads) {
      const Thread& thread = *key.first;
      if (thread.start >= slice.end || thread.end.value_or(slice.end) < slice.begin) continue;
      processes_[thread.process.get()][&thread].Add(sums);
      begin_ = std::min(begin_, std::max(thread.start, slice.begin));
      end_ = std::max(end_, std::min(thread.end.value_or(slice.end), slice.end));
    }
    if (processes_.empty()) std::swap(begin_, end_);
    if (with_stacks) stacks_.emplace(*profile_.mutable_stacks());
    for (const auto& [process, threads] : processes_) {
      for (const auto& [thread, sums] : threads) numbers_.emplace(thread->key, numbers_.size() + 1);
    }
  }

  v1::Profile Build() {
    Totals totals;
    for (const auto& [process, threads] : processes_) totals.Add(AddProcess(*process, threads));
    const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
    profile_.set_start_unix_s(Seconds(since_epoch - (Clock::now() - begin_)));
    profile_.set_wall_s(Seconds(end_ - begin_));
    int cpus = 0;
    for (const uint64_t word : cpus_) cpus += std::popcount(word);
    profile_.set_cpus_allowed(std::min<int64_t>(cpus, sysconf(_SC_NPROCESSORS_ONLN)));
    WriteLedger(totals, profile_);
    WriteCounters(totals, *profile_.mutable_counters());
    WriteSpin(totals, *profile_.mutable_spin());
    profile_.mutable_sampling()->set_samples(totals.samples);
    profile_.mutable_sampling()->set_unclassified_s(totals.unclassified_s);
    calls_.WriteTo(profile_);
    return std::move(profile_);
  }

 private:
  uint32_t NumberOf(ThreadKey thread) const {
    const auto found = numbers_.find(thread);
    return found == numbers_.end() ? 0 : found->second;
  }
  double Since(Instant time) const { return Seconds(time - begin_); }
  bool Ended(const std::optional<Instant>& end) const { return end && *end <= limit_; }

  Totals AddProcess(const Process& process, const ThreadsOfProcess& threads) {
    v1::Process& message = *profile_.add_processes();
    message.set_pid(process.pid);
    message.set_ppid(process.ppid);
    message.set_comm(process.comm);
    message.set_command(process.command);
    message.set_uid(process.uid);
    message.set_python(process.python);
    message.set_python_error(process.python_error);
    message.set_start_s(Since(std::max(process.start, begin_)));
    message.set_end_s(Since(std::min(process.end.value_or(end_), end_)));
    message.set_exited(Ended(process.end));
    for (const ProbedLibrary& library : process.probed) {
      if (library.has_blas) AddProbed(library, *message.add_probed());
    }
    if (process.settings && process.settings->values) {
      message.set_settings_known(true);
      message.mutable_settings()->insert(process.settings->values->begin(),
                                         process.settings->values->end());
    }
    std::vector<const ThreadSums*> all_sums;
    std::vector<std::vector<Share>> shares;
    for (const auto& [thread, sums] : threads) {
      all_sums.push_back(&sums);
      shares.push_back(SharesOf(sums));
      message.set_grown_bytes(
          std::max(message.grown_bytes(), sums.counters[abi::kGrownPages] * getpagesize()));
    }
    for (const auto& runtime : process.runtimes) SplitEarlyFinishes(*runtime, shares);
    Totals totals{.peak_pages = process.peak_pages};
    for (const auto& [thread, sums] : threads) {
      const std::vector<Share>& own = shares[message.threads_size()];
      totals.Add(AddThread(*thread, sums, own, *message.add_threads()));
    }
    AddRuntimes(process, message, all_sums, profile_);
    WriteLedger(totals, message);
    WriteCounters(totals, *message.mutable_counters());
    return totals;
  }

  void AddProbed(const ProbedLibrary& library, v1::ProbedLibrary& message) const {
    message.set_library(library.path);
    message.set_counted(library.counted_from.has_value());
    message.set_error(library.error);
    if (library.counted_from) {
      message.set_counted_from_s(Since(*library.counted_from));
      message.set_attach_delay_s(Seconds(*library.counted_from - library.mapped));
    } else if (library.error.empty()) {
      message.set_error("the probes were not attached in time");
    }
  }

  Totals AddThread(const Thread& thread, const ThreadSums& sums, const std::vector<Share>& shares,
                   v1::Thread& message) {
    Totals totals = TotalsOf(sums, shares);
    message.set_tid(thread.tid);
    message.set_comm(thread.comm);
    message.set_lifetime_s(Seconds(std::accumulate(sums.time.begin(), sums.time.end(), Nanos(0))));
    message.set_exited(Ended(thread.end));
    message.set_samples(totals.samples);
    message.set_start_s(Since(std::max(thread.start, begin_)));
    WriteCpus(thread.cpus, message);
    message.set_quota_cpus(thread.quota_millicpus / 1e3);
    message.set_throttled_periods(sums.counters[abi::kThrottledPeriods]);
    WriteLedger(totals, message);
    WriteSpin(totals, *message.mutable_spin());
    for (size_t i = 0; i < cpus_.size(); ++i) cpus_[i] |= thread.cpus[i];
    calls_.Add(sums, shares);
    if (stacks_) {
      stacks_->AddCreator(thread.creator ? thread.creator->trace.stack : nullptr);
      for (const Share& share : shares)
        stacks_->Add(NumberOf(thread.key), share, NumberOf(share.trace->waker));
    }
    return totals;
  }

  Instant begin_;
  Instant end_;
  Instant limit_;
  std::map<const Process*, ThreadsOfProcess, ByStart> processes_;
  CpuMask cpus_{};
  CallTotals calls_;
  v1::Profile profile_;
  std::optional<StackTable> stacks_;
  absl::flat_hash_map<ThreadKey, uint32_t> numbers_;
};

}  // namespace

v1::Lost ToMessage(const Losses& losses) {
  v1::Lost lost;
  lost.set_threads(losses.kernel[abi::kLossThread]);
  lost.set_events(losses.kernel[abi::kLossEvent]);
  lost.set_samples(losses.kernel[abi::kLossSample]);
  lost.set_calls(losses.kernel[abi::kLossCall]);
  lost.set_mappings(losses.mappings);
  return lost;
}

v1::Profile BuildProfile(const Slice& slice, const Process* root) {
  v1::Profile profile = Builder(slice, root != nullptr).Build();
  if (root != nullptr) {
    profile.set_pid(root->pid);
    profile.set_command(root->command.empty() ? root->comm : root->command);
  }
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  profile.set_host(ValidUtf8(host.data()));
  *profile.mutable_lost() = ToMessage(slice.losses);
  if (slice.withheld) profile.add_notes("Descendants that belong to another user are left out.");
  return profile;
}

}  // namespace spind
