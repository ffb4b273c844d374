#pragma once

#include <unistd.h>

#include "absl/container/flat_hash_set.h"
#include "daemon/ledger/ledger.h"

namespace spind {

// The threads and processes that are alive, and the slice that they are filling.
class ThreadTable {
 public:
  struct Listener {
    // Called for each new process. `thread` is the first of its threads that we saw.
    std::function<void(const std::shared_ptr<Process>&, const abi::ThreadReading& thread,
                       bool forked)>
        on_process;
    std::function<void(const std::shared_ptr<Process>&)> on_process_end;
    // Called when a process's cgroups differ from those in its placement.
    std::function<void(const std::shared_ptr<Process>&, uint64_t cgroups)> on_moved;
  };

  // `cpus` is how many bits of a reading's CPU mask count.
  ThreadTable(Instant start, int cpus, Listener listener);

  void OnFork(const abi::ThreadReading& reading, PendingContextRef creator = nullptr);
  void OnExec(const abi::ThreadReading& reading, std::string_view arguments);
  void OnExit(const abi::ThreadReading& reading);

  // Notes that the process is a launcher, which is only waiting to exec a command. At that exec,
  // its thread gets a new record, and the old record is marked as the launcher's.
  void ExpectExec(const Process& process);
  // Whether this thread has made the exec that ExpectExec announced.
  bool WasLaunched(ThreadKey thread) const;

  // Brings every ledger up to `time`. The readings were taken just after it.
  void OnReadings(const std::vector<abi::ThreadReading>& readings, Instant time);

  // The open slice's entry for a thread that is alive or has just exited; otherwise null.
  ThreadSums* SumsOf(ThreadKey thread, std::optional<uid_t> owner = std::nullopt);

  // Closes the open slice at `time`, and opens the next.
  Slice Cut(Instant time);
  const Slice& open_slice() const { return slice_; }

  std::shared_ptr<Process> Find(pid_t pid) const;
  std::shared_ptr<Process> Find(ProcessKey key) const;
  std::vector<const Thread*> Live(const Selection& selection) const;
  // Whether any process of the target is still alive. The whole node always counts as running.
  bool IsRunning(const Selection& selection) const;

 private:
  struct Account {
    std::shared_ptr<Thread> thread;
    Ledger ledger;
    Counters counters{};
    uid_t uid;
    int missed_readings = 0;
    bool launched = false;
  };

  Account& Open(const abi::ThreadReading& reading, bool forked);
  void Update(Account& account, const abi::ThreadReading& reading, Instant time);
  void Close(Account& account, Instant time);
  void LinkToParent(Process& process, ProcessKey parent_key) const;

  const pid_t own_pid_ = getpid();
  const uid_t own_uid_ = getuid();
  int cpus_;
  Listener listener_;
  Slice slice_;
  absl::flat_hash_set<ProcessKey> launchers_;
  absl::flat_hash_map<ThreadKey, Account> accounts_;
  absl::flat_hash_map<ProcessKey, std::shared_ptr<Process>> processes_;
  absl::flat_hash_map<pid_t, std::shared_ptr<Process>> by_pid_;
};

}  // namespace spind
