#include "daemon/ledger/thread_table.h"

#include <algorithm>
#include <cstring>

#include "daemon/base/text.h"

namespace spind {
namespace {

// A process that forks and exits again and again would otherwise keep all its ancestors alive.
constexpr int kMaxDepth = 256;

// An exiting thread leaves the readings a little before its exit is reported.
constexpr int kMaxMissedReadings = 30;

}  // namespace

ThreadTable::ThreadTable(Instant start, int cpus, Listener listener)
    : cpus_(cpus), listener_(std::move(listener)), slice_{.begin = start} {}

void ThreadTable::LinkToParent(Process& process, ProcessKey parent_key) const {
  std::shared_ptr<const Process> parent = Find(parent_key);
  if (!parent || process.parent || parent->IsOrDescendsFrom(process)) return;
  process.parent = parent->depth < kMaxDepth ? parent : parent->parent;
  process.depth = process.parent->depth + 1;
}

ThreadTable::Account& ThreadTable::Open(const abi::ThreadReading& reading, bool forked) {
  const ThreadKey key{reading.thread_key};
  if (const auto found = accounts_.find(key); found != accounts_.end()) return found->second;

  const Instant start = KernelTime(reading.tracked_since);
  std::shared_ptr<Process> process = Find(ProcessKey{reading.process_key});
  if (!process) {
    process = std::make_shared<Process>(
        Process{.key = ProcessKey{reading.process_key},
                .pid = static_cast<pid_t>(reading.pid),
                .ppid = static_cast<pid_t>(reading.ppid),
                .uid = reading.uid,
                .start = start,
                .is_reader = std::cmp_equal(reading.ppid, own_pid_) && reading.uid == own_uid_,
                .adopted = reading.adopted != 0});
    LinkToParent(*process, ProcessKey{reading.parent_key});
    if (forked && process->parent) {
      process->command = process->parent->command;
      process->settings = process->parent->settings;
      process->placement = process->parent->placement;
    }
    by_pid_[process->pid] = processes_[process->key] = process;
    listener_.on_process(process, reading, forked);
  }
  ++process->live_threads;
  Account account{std::make_shared<Thread>(Thread{.key = key, .process = process, .start = start}),
                  Ledger(start)};
  if (reading.adopted != 0) std::copy_n(reading.counters, abi::kCounters, account.counters.begin());
  return accounts_.emplace(key, std::move(account)).first->second;
}

void ThreadTable::Update(Account& account, const abi::ThreadReading& reading, Instant time) {
  Thread& thread = *account.thread;
  Process& process = *thread.process;
  thread.tid = static_cast<pid_t>(reading.tid);
  thread.own_tid = static_cast<pid_t>(reading.own_tid);
  thread.comm = ValidUtf8({reading.comm, strnlen(reading.comm, sizeof(reading.comm))});
  thread.cpus = CpuMask(reading.cpu_mask, cpus_);
  if (thread.tid == process.pid || process.comm.empty()) process.comm = thread.comm;
  // A reader runs as a job's owner, but its time is the daemon's.
  process.uid = account.uid = process.is_reader ? own_uid_ : reading.uid;
  account.missed_readings = 0;
  if (reading.pgid != 0) process.pgid = static_cast<pid_t>(reading.pgid);
  if (!process.placement || thread.tid == process.pid) {
    const uint64_t known = process.placement ? process.placement->cgroups : 0;
    if (reading.cgroups != known && reading.bucket != abi::kExited)
      listener_.on_moved(thread.process, reading.cgroups);
  }
  thread.last_cpu = reading.last_cpu;
  if (reading.memory_limit_pages != 0) thread.memory_limit_pages = reading.memory_limit_pages;
  thread.creator_tid = static_cast<pid_t>(reading.creator_tid);
  process.peak_pages = std::max<uint64_t>(process.peak_pages, reading.peak_pages);
  // A cgroup's count of throttled periods includes time before the thread joined, so we start
  // counting afresh when the quota changes. An exiting thread may have left its cgroup already.
  if (reading.bucket != abi::kExited &&
      std::exchange(thread.quota_millicpus, reading.quota_millicpus) != reading.quota_millicpus) {
    account.counters[abi::kThrottledPeriods] = reading.counters[abi::kThrottledPeriods];
  }

  const auto [spent, trimmed, stolen] = account.ledger.Advance(reading, time);
  ThreadSums step{.time = spent, .trimmed = trimmed, .stolen = stolen};
  for (size_t i = 0; i < account.counters.size(); ++i) {
    const uint64_t total = std::max<uint64_t>(reading.counters[i], account.counters[i]);
    step.counters[i] = total - std::exchange(account.counters[i], total);
  }
  slice_.threads[{account.thread, account.uid}].Add(step);
}

void ThreadTable::Close(Account& account, Instant time) {
  account.thread->end = time;
  const std::shared_ptr<Process>& process = account.thread->process;
  if (--process->live_threads > 0) return;
  process->end = time;
  processes_.erase(process->key);
  launchers_.erase(process->key);
  if (Find(process->pid) == process) by_pid_.erase(process->pid);
  listener_.on_process_end(process);
}

void ThreadTable::OnFork(const abi::ThreadReading& reading, PendingContextRef creator) {
  Account& account = Open(reading, true);
  account.thread->creator = std::move(creator);
  Update(account, reading, KernelTime(reading.time));
}

void ThreadTable::OnExec(const abi::ThreadReading& reading, std::string_view arguments) {
  Account& account = Open(reading, false);
  Update(account, reading, KernelTime(reading.time));
  account.thread->process->command = JoinArguments(arguments);
  if (launchers_.erase(account.thread->process->key) == 0) return;
  const auto launcher = std::exchange(account.thread, std::make_shared<Thread>(*account.thread));
  launcher->end = account.thread->start = account.ledger.until();
  launcher->key = ThreadKey{~Raw(launcher->key)};
  launcher->is_launcher = account.launched = true;
  slice_.threads.try_emplace({account.thread, account.uid});
}

void ThreadTable::ExpectExec(const Process& process) {
  if (!process.end) launchers_.insert(process.key);
}

bool ThreadTable::WasLaunched(ThreadKey thread) const {
  const auto found = accounts_.find(thread);
  return found != accounts_.end() && found->second.launched;
}

void ThreadTable::OnExit(const abi::ThreadReading& reading) {
  Account& account = Open(reading, false);
  if (account.thread->end) return;
  Update(account, reading, KernelTime(reading.time));
  account.thread->process->wait_status = static_cast<int>(reading.wait_status);
  Close(account, KernelTime(reading.time));
}

void ThreadTable::OnReadings(const std::vector<abi::ThreadReading>& readings, Instant time) {
  for (auto& [key, account] : accounts_) ++account.missed_readings;
  for (const abi::ThreadReading& reading : readings) {
    // Skip a thread that was born after `time`, because we have not handled its fork event yet.
    if (reading.adopted == 0 && KernelTime(reading.tracked_since) >= time) continue;
    Account& account = Open(reading, false);
    if (!account.thread->end) Update(account, reading, time);
  }
  // Among adopted processes a child can come before its parent.
  for (const abi::ThreadReading& reading : readings) {
    const std::shared_ptr<Process> process = Find(ProcessKey{reading.process_key});
    if (process) LinkToParent(*process, ProcessKey{reading.parent_key});
  }
  for (auto& [key, account] : accounts_) {
    if (account.missed_readings > kMaxMissedReadings && !account.thread->end) {
      Close(account, account.ledger.until());
    }
  }
}

ThreadSums* ThreadTable::SumsOf(ThreadKey thread, std::optional<uid_t> owner) {
  const auto found = accounts_.find(thread);
  if (found == accounts_.end()) return nullptr;
  const Account& account = found->second;
  if (account.thread->process->is_reader) owner.reset();
  return &slice_.threads[{account.thread, owner.value_or(account.uid)}];
}

Slice ThreadTable::Cut(Instant time) {
  // A thread's last samples can reach the sums just after the swap, so we keep an exited thread's
  // account for one more slice.
  absl::erase_if(accounts_, [&](const auto& entry) {
    const std::optional<Instant>& end = entry.second.thread->end;
    return end && *end < slice_.begin;
  });
  slice_.end = time;
  return std::exchange(slice_, Slice{.begin = time});
}

std::shared_ptr<Process> ThreadTable::Find(pid_t pid) const {
  const auto found = by_pid_.find(pid);
  return found == by_pid_.end() ? nullptr : found->second;
}

std::shared_ptr<Process> ThreadTable::Find(ProcessKey key) const {
  const auto found = processes_.find(key);
  return found == processes_.end() ? nullptr : found->second;
}

std::vector<const Thread*> ThreadTable::Live(const Selection& selection) const {
  std::vector<const Thread*> threads;
  for (const auto& [key, account] : accounts_) {
    const Thread& thread = *account.thread;
    if (!thread.end && selection.viewer.MaySee(account.uid) &&
        selection.target.Covers(*thread.process)) {
      threads.push_back(&thread);
    }
  }
  return threads;
}

bool ThreadTable::IsRunning(const Selection& selection) const {
  const Target& target = selection.target;
  if (target.job) return !Live({target, Viewer::Everyone()}).empty();
  return !target.root || !target.root->end || !Live(selection).empty();
}

}  // namespace spind
