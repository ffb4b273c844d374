#include "daemon/history/exited_thread_merger.h"

#include <cmath>

#include "daemon/classify/shares.h"
#include "lib/profile/stacks.h"

namespace spind {
namespace {

constexpr auto kBusy = std::chrono::seconds(1);
constexpr size_t kMaxStandIns = 1024;
constexpr int kMostWaiting = 512;
constexpr const char* kOthers = "(others)";
constexpr auto kLongestWaitForStacks = std::chrono::seconds(15);

// Each thread's entries in the phases. Threads are in the order of their starts, so that parents
// are kept before their children.
using Entries = std::vector<std::pair<Slice*, Slice::Key>>;
using EndedThreads = std::map<std::pair<Instant, const Thread*>, Entries>;

// Merging needs to know whether a thread worked or spun. So this removes from `ended` the threads
// whose stacks are not final, until a deadline passes. If such a thread's process has ended, all
// its threads are removed.
void LeaveOutUnready(EndedThreads& ended, Instant time) {
  absl::flat_hash_set<const void*> unready;
  for (const auto& [order, entries] : ended) {
    const Thread& thread = *order.second;
    if (thread.end < time - kLongestWaitForStacks) continue;
    for (const auto& [phase, key] : entries) {
      if (phase->threads.at(key).IsFinal()) continue;
      unready.insert(&thread);
      if (thread.process->end) unready.insert(thread.process.get());
    }
  }
  std::erase_if(ended, [&](const auto& entry) {
    const Thread* thread = entry.first.second;
    return unready.contains(thread) || unready.contains(thread->process.get());
  });
}

template <typename Record>
void Extend(Record& stand_in, const Record& one) {
  stand_in.start = std::min(stand_in.start, one.start);
  stand_in.end = std::max(stand_in.end, one.end);
}

bool IsIdle(const Thread& thread, const ThreadSums& sums) {
  if (thread.tid == thread.process->pid) return false;
  double work_s = 0;
  double life_s = 0;
  for (const Share& share : SharesOf(sums)) {
    life_s += share.seconds;
    if (share.bucket == abi::kOnCpu && share.activity.kind != Activity::Kind::kSpin)
      work_s += share.seconds;
  }
  return NeverWorked(work_s, life_s);
}

}  // namespace

std::shared_ptr<Process> ExitedThreadMerger::StandInFor(
    const Process& process, const std::shared_ptr<const Process>& root) {
  std::shared_ptr<const Process> parent = process.parent;
  while (parent && parent != root && parent->end && !kept_processes_.contains(parent.get()))
    parent = parent->parent;
  auto key = std::tuple(parent.get(), process.comm, process.uid, process.wait_status);
  if (!parent || (processes_.size() >= kMaxStandIns && !processes_.contains(key)))
    key = {(parent = root).get(), kOthers, process.uid, 0};
  std::shared_ptr<Process>& stand_in = processes_[key];
  if (!stand_in) {
    // These small keys cannot clash with real ones, which have a start time in their high bits.
    stand_in = std::make_shared<Process>(Process{.key = ProcessKey{++last_key_},
                                                 .pid = 0,
                                                 .ppid = parent ? parent->pid : 0,
                                                 .parent = parent,
                                                 .uid = process.uid,
                                                 .comm = std::get<1>(key),
                                                 .start = process.start,
                                                 .wait_status = std::get<3>(key),
                                                 .placement = process.placement});
    if (parent) kept_processes_.insert(parent.get());
  }
  Extend(*stand_in, process);
  stand_in->peak_pages = std::max(stand_in->peak_pages, process.peak_pages);
  return stand_in;
}

std::shared_ptr<Thread> ExitedThreadMerger::StandInFor(const Thread& thread,
                                                       const std::shared_ptr<Process>& process) {
  auto key = std::pair<const Process*, std::string>(process.get(), thread.comm);
  if (threads_.size() >= kMaxStandIns && !threads_.contains(key)) key.second = kOthers;
  std::shared_ptr<Thread>& stand_in = threads_[key];
  if (!stand_in) {
    stand_in = std::make_shared<Thread>(Thread{.key = ThreadKey{++last_key_},
                                               .tid = 0,
                                               .process = process,
                                               .comm = key.second,
                                               .cpus = thread.cpus,
                                               .start = thread.start});
    kept_.insert(stand_in.get());
  }
  Extend(*stand_in, thread);
  return stand_in;
}

// Where a merged thread ended a wait, makes its stand-in the waker. A wait's stack can arrive well
// after the wake-up, so this also looks for the threads that the previous call merged.
void ExitedThreadMerger::RenameWakers(std::vector<Slice>& phases, Aliases merged) {
  Aliases aliases = std::exchange(last_merged_, merged);
  aliases.merge(merged);
  if (aliases.empty()) return;
  for (Slice& phase : phases) {
    for (auto& [thread, sums] : phase.threads) {
      std::vector<std::pair<StackKey, StackWeight>> renamed;
      absl::erase_if(sums.stacks, [&](const auto& entry) {
        const auto& [key, weight] = entry;
        const auto alias = aliases.find(key.Resolved().waker);
        if (alias == aliases.end()) return false;
        renamed.emplace_back(StackKey{key.Resolved(), nullptr, key.bucket}, weight)
            .first.context.waker = alias->second;
        return true;
      });
      for (auto& [key, weight] : renamed) sums.AddStack(std::move(key), weight);
    }
  }
}

void ExitedThreadMerger::Merge(std::vector<Slice>& phases, Instant time,
                               const std::shared_ptr<const Process>& root) {
  EndedThreads ended;
  for (Slice& phase : phases) {
    for (const auto& [key, sums] : phase.threads) {
      const Thread& thread = *key.first;
      // If the process has ended, we handle all its threads together, by the time that it ended.
      if (thread.end && thread.process->end.value_or(*thread.end) < time &&
          !kept_.contains(&thread))
        ended[{thread.start, &thread}].emplace_back(&phase, key);
    }
  }
  LeaveOutUnready(ended, time);
  absl::flat_hash_map<const Process*, int> ended_in;
  for (const auto& [order, entries] : ended) ++ended_in[order.second->process.get()];
  absl::flat_hash_set<std::shared_ptr<Process>> counted;
  Aliases merged;
  for (const auto& [order, entries] : ended) {
    const Thread& thread = *order.second;
    const std::shared_ptr<Process>& process = thread.process;
    ThreadSums all;
    for (const auto& [phase, key] : entries) all.Add(phase->threads.at(key));
    const bool keeps_process =
        !process->end || process == root || kept_processes_.contains(process.get());
    const bool room = kept_.size() < (all.time[abi::kOnCpu] >= kBusy ? 2 : 1) * max_kept_;
    if ((room && !counted.contains(process)) || (keeps_process && thread.tid == process->pid)) {
      kept_.insert(&thread);
      kept_processes_.insert(process.get());
      continue;
    }
    // Merging a thread of a live process forces us to keep that process for good. So while it has
    // few exited threads, we wait for it to end.
    if (!process->end && !kept_processes_.contains(process.get()) &&
        ended_in[process.get()] < kMostWaiting)
      continue;
    if (keeps_process) kept_processes_.insert(process.get());
    const auto stand_in = StandInFor(thread, keeps_process ? process : StandInFor(*process, root));
    merged[thread.key] = stand_in->key;
    const bool unsampled = all.CpuSamples().samples == 0;
    ThreadSums* last = nullptr;
    for (const auto& [phase, key] : entries) {
      auto sums = phase->threads.extract(key);
      // One thread's ticks say nothing about another's time. Before we add them up, we replace them
      // with the user and system time that they imply.
      Counters& counters = sums.mapped().counters;
      counters[abi::kSystemTicks] =
          std::llround(SystemShare(all) * static_cast<double>(counters[abi::kRuntime]));
      counters[abi::kUserTicks] = counters[abi::kRuntime] - counters[abi::kSystemTicks];
      if (unsampled) sums.mapped().merged.unsampled = sums.mapped().time[abi::kOnCpu];
      (last = &phase->threads[{stand_in, key.second}])->Add(sums.mapped());
    }
    ++last->merged.threads;
    if (IsIdle(thread, all)) ++last->merged.idle_threads;
    if (!keeps_process && counted.insert(process).second) ++last->merged.processes;
  }
  RenameWakers(phases, std::move(merged));
  if (has_merged() && !ended.empty()) {
    for (Slice& phase : phases) phase.threads.rehash(0);
  }
}

}  // namespace spind
