#include "daemon/assemble/profile_builder.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <climits>
#include <map>
#include <numeric>

#include "daemon/assemble/call_totals.h"
#include "daemon/assemble/code_table.h"
#include "daemon/assemble/message_totals.h"
#include "daemon/assemble/runtime_list.h"
#include "daemon/assemble/stack_table.h"
#include "daemon/assemble/totals.h"
#include "daemon/base/text.h"
#include "daemon/classify/sibling_samples.h"
#include "daemon/path/path.h"
#include "lib/profile/roles.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

// Writes the CPUs as a list such as "0-3,8".
void WriteCpus(const CpuMask& mask, v1::Thread& thread) {
  thread.set_cpus_allowed(mask.Count());
  std::string& list = *thread.mutable_cpus();
  for (int cpu = 0; cpu < mask.size(); ++cpu) {
    if (!mask.Has(cpu)) continue;
    if (!mask.Has(cpu - 1)) {
      list += fmt::format("{}{}", list.empty() ? "" : ",", cpu);
    } else if (!mask.Has(cpu + 1)) {
      list += fmt::format("-{}", cpu);
    }
  }
}

// A few microseconds of trimming are usual, and not worth a note.
void NoteTrimmedTime(const Totals& totals, v1::Profile& profile) {
  const Nanos all = std::accumulate(totals.time.begin(), totals.time.end(), Nanos(0));
  if (totals.trimmed <= std::max<Nanos>(std::chrono::milliseconds(1), all / 1000)) return;
  profile.add_notes(
      fmt::format("The kernel's totals did not match the clock, so {} may be in the wrong state.",
                  Duration(Seconds(totals.trimmed))));
}

// How many runtimes the whole profile may list, and all its phases together. A job can make any
// number of copies just by forking.
constexpr int kMaxRuntimes = 8192;
constexpr int kMaxRuntimesOfPhases = 32768;

struct ByStart {
  template <typename Record>
  bool operator()(const Record* a, const Record* b) const {
    return std::tie(a->start, a->key) < std::tie(b->start, b->key);
  }
};

using ThreadsOfProcess = std::map<const Thread*, ThreadSums, ByStart>;

class Builder {
 public:
  explicit Builder(const Slice& slice)
      : begin_(slice.end), end_(slice.begin), limit_(slice.end), slice_(slice), siblings_(slice) {
    for (const auto& [key, sums] : slice.threads) {
      const Thread& thread = *key.first;
      if (thread.start >= slice.end || thread.end.value_or(slice.end) < slice.begin) continue;
      processes_[thread.process.get()][&thread].Add(sums);
      begin_ = std::min(begin_, std::max(thread.start, slice.begin));
      end_ = std::max(end_, std::min(thread.end.value_or(slice.end), slice.end));
    }
    if (processes_.empty()) std::swap(begin_, end_);
  }

  v1::Profile BuildWithStacks(const Process& root, const std::vector<Slice>& phases) {
    Numbering numbering{StackTable(slice_)};
    v1::Stacks& stacks = numbering.stacks.sums().stacks();
    for (const auto& [process, threads] : processes_) {
      for (const auto& [thread, sums] : threads) {
        numbering.threads.emplace(thread->key, numbering.threads.size() + 1);
        numbering.stacks.AddCreator(thread->creator ? thread->creator->context.stack : nullptr);
      }
    }
    numbering_ = &numbering;
    v1::Profile profile = Build();
    profile.set_pid(root.pid);
    profile.set_command(root.command.empty() ? root.comm : root.command);
    auto times = numbering.stacks.sums().TakeTimes();
    std::vector<Instant> bounds = {begin_};
    for (const Slice& phase : phases) {
      if (phase.end <= begin_ || phase.begin >= end_) continue;
      AddPhase(phase, static_cast<int>(phases.size()), *profile.add_phases(), *stacks.add_phases());
      bounds.push_back(std::min(phase.end, end_));
    }
    if (bounds.size() == 1) bounds.push_back(end_);
    if (!processes_.empty()) AddPath(bounds, profile);
    messages_.WriteTo(profile, begin_);
    code_.WriteTo(stacks);
    numbering_ = nullptr;
    stacks.mutable_times()->Swap(&times);
    *profile.mutable_stacks() = std::move(stacks);
    return profile;
  }

  v1::Profile Build() {
    Totals totals;
    for (const auto& [process, threads] : processes_) totals.Add(AddProcess(*process, threads));
    profile_.set_start_unix_s(UnixSeconds(begin_));
    profile_.set_wall_s(Seconds(end_ - begin_));
    profile_.set_cpus_allowed(std::min<int64_t>(cpus_.Count(), sysconf(_SC_NPROCESSORS_ONLN)));
    WriteLedger(totals, profile_);
    WriteCounters(totals, *profile_.mutable_counters());
    WriteSpin(totals, *profile_.mutable_spin());
    WriteOthers();
    profile_.mutable_sampling()->set_samples(totals.samples);
    profile_.mutable_sampling()->set_unclassified_s(totals.unclassified_s);
    if (!sums_only_ && profile_.runtimes_size() >= max_runtimes_)
      profile_.add_notes("The runtimes of later processes are not listed.");
    if (!sums_only_) NoteTrimmedTime(totals, profile_);
    calls_.WriteTo(profile_);
    if (sums_only_) messages_.WriteTo(profile_, begin_);
    return std::move(profile_);
  }

 private:
  // The numbers of stacks and threads, which the whole profile shares with its phases.
  struct Numbering {
    StackTable stacks;
    absl::flat_hash_map<ThreadKey, uint32_t> threads;
  };

  uint32_t NumberOf(ThreadKey thread) const {
    const auto found = numbering_->threads.find(thread);
    return found == numbering_->threads.end() ? 0 : found->second;
  }

  // The same timers sample the job and the load, so what the job's samples leave over is others'.
  void WriteOthers() {
    const Load& load = slice_.load;
    if (load.span <= Nanos(0)) return;
    const auto sum = [&](const std::vector<Nanos>& by_cpu) {
      double seconds = 0;
      for (int cpu = 0; cpu < std::ssize(by_cpu); ++cpu)
        seconds += cpus_.Has(cpu) ? Seconds(by_cpu[cpu]) : 0;
      return seconds;
    };
    double others_s = sum(load.busy) + sum(load.own);
    for (const auto& [key, sums] : slice_.threads) others_s -= Seconds(sums.CpuSamples().time);
    const double share = std::min(1.0, profile_.wall_s() / Seconds(load.span));
    profile_.mutable_cpus()->set_others_s(std::max(0.0, others_s) * share);
    profile_.set_daemon_cpu_s(sum(load.own) * share);
    profile_.mutable_cpus()->set_others_known(true);
  }

  void AddPath(const std::vector<Instant>& bounds, v1::Profile& profile) const {
    MarkRoles(profile);
    Tracks tracks(profile, begin_);
    StackTable& table = numbering_->stacks;
    for (const auto& [process, threads] : processes_) {
      for (const auto& [thread, sums] : threads) {
        const uint32_t number = NumberOf(thread->key);
        tracks.Name(thread->key, number);
        for (const Step& step : sums.steps)
          tracks.Add(step.thread, table.MomentOf(number, *process, step),
                     step.bucket == Step::kRetries);
      }
    }
    tracks.Close();
    PathTimes path = FindPath(tracks, bounds, table.sums());
    v1::Stacks& stacks = table.sums().stacks();
    stacks.mutable_path()->Swap(&path.whole);
    for (int i = 0; i < stacks.phases_size(); ++i)
      stacks.mutable_phases(i)->mutable_sums()->mutable_stacks()->mutable_path()->Swap(
          &path.phases[i]);
    FindStandstill(tracks, stacks);
    FindMeetings(tracks, path.ticks, stacks, profile);
  }

  void AddPhase(const Slice& slice, int phases, v1::Phase& phase, v1::PhaseDetail& detail) const {
    Builder part(slice);
    part.numbering_ = numbering_;
    part.sums_only_ = true;
    part.max_runtimes_ = kMaxRuntimesOfPhases / phases;
    // Drop threads that have no number. They only touch an end of the window, so the whole profile
    // left them out.
    for (auto& [process, threads] : part.processes_)
      std::erase_if(threads, [&](const auto& entry) { return NumberOf(entry.first->key) == 0; });
    std::erase_if(part.processes_, [](const auto& entry) { return entry.second.empty(); });
    v1::Profile& sums = *detail.mutable_sums() = part.Build();
    *sums.mutable_stacks()->mutable_times() = numbering_->stacks.sums().TakeTimes();
    std::map<std::string, double> programs;
    int index = 0;
    for (const auto& [process, threads] : part.processes_) {
      const double cpu_s = programs[process->comm] += CpuSeconds(sums.processes(index++).time());
      if (cpu_s > programs[phase.program()] || phase.program().empty())
        phase.set_program(process->comm);
      for (const auto& [thread, unused] : threads) detail.add_threads(NumberOf(thread->key));
    }
    phase.set_start_s(Since(std::max(slice.begin, begin_)));
    phase.set_end_s(Since(std::min(slice.end, end_)));
    *phase.mutable_time() = sums.time();
  }

  double Since(Instant time) const { return Seconds(time - begin_); }
  bool Ended(const std::optional<Instant>& end) const { return end && *end <= limit_; }

  void Describe(const Process& process, v1::Process& message) const {
    message.set_ppid(process.ppid);
    message.set_pgid(process.pgid);
    message.set_comm(process.comm);
    message.set_command(process.command);
    message.set_uid(process.uid);
    if (const BatchJob* job = process.job()) {
      message.set_job(job->id);
      message.set_step(process.placement->step);
    }
    message.set_python(process.python);
    message.set_python_error(process.python_error);
    message.set_start_s(Since(std::max(process.start, begin_)));
    message.set_end_s(Since(std::min(process.end.value_or(end_), end_)));
    message.set_exited(Ended(process.end));
    if (message.exited()) {
      const int status = process.wait_status;
      WIFSIGNALED(status) ? message.set_exit_signal(WTERMSIG(status))
                          : message.set_exit_status(WEXITSTATUS(status));
    }
    for (const ProbedLibrary& library : process.probed) {
      if (library.counts_calls) AddProbed(library, *message.add_probed());
    }
    if (process.settings && process.settings->values) {
      message.set_settings_known(true);
      message.mutable_settings()->insert(process.settings->values->begin(),
                                         process.settings->values->end());
      if (const auto launch = UsesMpi(process) ? LaunchIn(message.settings()) : std::nullopt)
        message.set_rank(launch->rank);
    }
  }

  void Describe(const Thread& thread, v1::Thread& message) const {
    message.set_tid(thread.tid);
    message.set_comm(thread.comm);
    message.set_exited(Ended(thread.end));
    message.set_start_s(Since(std::max(thread.start, begin_)));
    message.set_end_s(Since(std::min(thread.end.value_or(end_), end_)));
    message.set_last_cpu(thread.last_cpu);
    message.set_creator_tid(thread.creator_tid);
    WriteCpus(thread.cpus, message);
    message.set_quota_cpus(thread.quota_millicpus / 1e3);
    message.set_memory_limit_bytes(thread.memory_limit_pages * getpagesize());
  }

  Totals AddProcess(const Process& process, const ThreadsOfProcess& threads) {
    v1::Process& message = *profile_.add_processes();
    message.set_pid(process.pid);
    if (!sums_only_) Describe(process, message);
    std::vector<const ThreadSums*> all_sums;
    std::vector<std::vector<Share>> shares;
    for (const auto& [thread, sums] : threads) {
      all_sums.push_back(&sums);
      message.set_folded(message.folded() + sums.merged.processes);
      shares.push_back(siblings_.SharesOf(*thread, sums));
      message.set_grown_bytes(
          std::max(message.grown_bytes(), sums.counters[abi::kGrownPages] * getpagesize()));
    }
    for (const auto& runtime : process.runtimes) SplitEarlyFinishes(*runtime, shares);
    const auto coverage = CallTotals::Coverage::Of(process, all_sums, begin_);
    messages_.Add(process, all_sums, end_);
    Totals totals{.peak_pages = process.peak_pages};
    for (const auto& [thread, sums] : threads) {
      const std::vector<Share>& own = shares[message.threads_size()];
      totals.Add(AddThread(*thread, sums, own, *message.add_threads()));
      calls_.Add(sums, own, coverage);
    }
    if (profile_.runtimes_size() < max_runtimes_) AddRuntimes(process, message, all_sums, profile_);
    WriteLedger(totals, message);
    WriteCounters(totals, *message.mutable_counters());
    return totals;
  }

  void AddProbed(const ProbedLibrary& library, v1::ProbedLibrary& message) const {
    message.set_library(library.path);
    message.set_counted(library.counted_from.has_value());
    message.set_only_common_routines(library.MissesUncommonAfter(begin_));
    message.set_error(library.error.empty() && library.debugged_until > begin_
                          ? "there are no probes while a debugger or strace is attached to one of "
                            "the processes that use it"
                          : library.error);
    if (library.counted_from) {
      message.set_counted_from_s(Since(*library.counted_from));
      message.set_attach_delay_s(Seconds(*library.counted_from - library.mapped));
    } else if (message.error().empty()) {
      message.set_error("the probes were not attached in time");
    }
  }

  Totals AddThread(const Thread& thread, const ThreadSums& sums, const std::vector<Share>& shares,
                   v1::Thread& message) {
    Totals totals = TotalsOf(sums, shares);
    if (!sums_only_) Describe(thread, message);
    message.set_lifetime_s(Seconds(std::accumulate(sums.time.begin(), sums.time.end(), Nanos(0))));
    message.set_samples(totals.samples);
    message.set_folded(sums.merged.threads);
    message.set_folded_idle(sums.merged.idle_threads);
    message.set_throttled_periods(sums.counters[abi::kThrottledPeriods]);
    WriteLedger(totals, message);
    WriteSpin(totals, *message.mutable_spin());
    cpus_.Add(thread.cpus);
    if (numbering_ == nullptr) return totals;
    for (const Share& share : shares) {
      numbering_->stacks.Add(NumberOf(thread.key), *thread.process, share,
                             NumberOf(share.context->waker));
      if (!sums_only_) code_.Add(share);
    }
    return totals;
  }

  Instant begin_;
  Instant end_;
  Instant limit_;
  const Slice& slice_;
  std::map<const Process*, ThreadsOfProcess, ByStart> processes_;
  CpuMask cpus_;
  SiblingSamples siblings_;
  CallTotals calls_;
  CodeTable code_;
  MessageTotals messages_;
  v1::Profile profile_;
  Numbering* numbering_ = nullptr;
  bool sums_only_ = false;
  int max_runtimes_ = kMaxRuntimes;
};

}  // namespace

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  return ValidUtf8(host.data());
}

v1::Job ToMessage(const BatchJob& job, bool running) {
  v1::Job message;
  message.set_id(job.id);
  message.set_scheduler(job.scheduler);
  message.set_uid(job.owner);
  message.set_running(running);
  message.set_cgroup_id(job.cgroup_id);
  const JobFacts& facts = job.facts;
  message.set_name(facts.name);
  message.set_account(facts.account);
  message.set_partition(facts.partition);
  message.set_array_id(facts.array_id);
  message.set_array_task(facts.array_task);
  message.set_node_list(facts.node_list);
  message.set_cpus_per_node(facts.cpus_per_node);
  message.set_node(facts.node);
  message.set_node_cpus(facts.node_cpus);
  if (facts.batch_user != job.owner) return message;
  v1::Batch& batch = *message.mutable_batch();
  batch.set_output(facts.output);
  batch.mutable_groups()->Add(facts.groups.begin(), facts.groups.end());
  batch.set_epilog(facts.epilog);
  return message;
}

const Process* BusiestProcess(const Slice& slice) {
  absl::flat_hash_map<const Process*, Nanos> times;
  const Process* busiest = nullptr;
  for (const auto& [key, sums] : slice.threads) {
    const Process* process = key.first->process.get();
    if (process->pid == 0) continue;
    const Nanos time = times[process] += sums.time[abi::kOnCpu];
    if (busiest == nullptr || time > times.at(busiest)) busiest = process;
  }
  return busiest;
}

v1::Lost ToMessage(const Losses& losses) {
  v1::Lost lost;
  lost.set_threads(losses.kernel[abi::kLossThread]);
  lost.set_events(losses.kernel[abi::kLossEvent]);
  lost.set_samples(losses.kernel[abi::kLossSample]);
  lost.set_calls(losses.kernel[abi::kLossCall]);
  lost.set_mappings(losses.mappings);
  return lost;
}

v1::Profile BuildProfile(const Slice& slice, const Process* root, const std::vector<Slice>& phases,
                         const std::map<std::string, Crowding>& crowding) {
  v1::Profile profile =
      root == nullptr ? Builder(slice).Build() : Builder(slice).BuildWithStacks(*root, phases);
  for (const auto& [name, most] : crowding) {
    v1::Program& program =
        name.empty() ? *profile.mutable_usage()->mutable_all() : *profile.add_programs();
    program.set_name(name);
    program.set_most_processes(most.processes);
    program.set_most_threads(most.threads);
  }
  profile.set_host(HostName());
  *profile.mutable_lost() = ToMessage(slice.losses);
  if (root != nullptr && slice.losses.shortened_stacks > 0) {
    profile.add_notes(
        "The daemon's memory for stacks was full. Some stacks, perhaps of this job, have only "
        "their innermost frames.");
  }
  if (slice.withheld) profile.add_notes("Descendants that belong to another user are left out.");
  return profile;
}

}  // namespace spind
