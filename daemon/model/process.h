// The processes and threads that the history describes. A record lives for as long as any part of
// the history mentions it.
#pragma once

#include <sys/types.h>

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bpf/abi/ledger.h"
#include "daemon/model/cpu_mask.h"
#include "daemon/model/stack.h"
#include "lib/catalog/job_facts.h"
#include "lib/catalog/schedulers.h"

namespace spind {

struct ProbedLibrary {
  static constexpr auto kUsualDelay = std::chrono::milliseconds(50);

  bool MissesAllAfter(Instant time) const {
    return !counted_from || !error.empty() || debugged_until > time ||
           *counted_from > std::max(time, mapped + kUsualDelay);
  }

  // Whether the less common routines got their probes well after the common ones, or not at all.
  bool MissesUncommonAfter(Instant time) const {
    return counted_from &&
           all_counted_from.value_or(Instant::max()) > std::max(time, *counted_from + kUsualDelay);
  }

  std::string path;
  Instant mapped;
  bool counts_calls;  // if false, we measure only the intervals between its dispatches
  std::optional<Instant> counted_from;  // for the essential functions
  std::string error;
  std::optional<Instant> all_counted_from;  // for the others too; empty if they have no probes
  Instant debugged_until = Instant::min();  // a debugger kept the probes off until this time
  // When its MPI routines last had probes.
  std::optional<Instant> messages_from;
  Instant messages_until = Instant::max();
};

// The environment variables of a program that are on the allow-list.
using Settings = std::map<std::string, std::string>;

// One program's settings, which are read in the background. A forked child shares them until it
// calls exec.
struct LateSettings {
  std::optional<Settings> values;
};

// A scheduler's job.
struct BatchJob {
  JobNames names() const { return {id, cgroup_id, facts.array_id, facts.array_task}; }

  std::string scheduler;
  std::string cgroup_id;
  std::string id;
  // If the job's cgroup names no owner, the owner is the first user other than root to run in the
  // job. Schedulers start every job as root.
  uid_t owner = 0;
  bool owner_known = false;
  JobFacts facts;
  int trust_in_facts = 0;  // see JobLocator
  int reads_as_root = 0;
};

// The job and step that a process's cgroups put it in. A forked child shares its parent's placement
// until either of them moves.
struct Placement {
  uint64_t cgroups = 0;  // as in a reading; 0 if they have to be read again
  std::shared_ptr<BatchJob> job;
  std::string step;
  std::string unmatched;  // as in JobPlace
};

// An end of a pipe or of a local socket, which a process holds open.
struct Channel {
  auto operator<=>(const Channel&) const = default;

  uint64_t inode;
  bool writes;  // always false for a socket
};

struct Process {
  bool IsOrDescendsFrom(const Process& ancestor) const {
    const Process* process = this;
    while (process != nullptr && process != &ancestor) process = process->parent.get();
    return process != nullptr;
  }

  const BatchJob* job() const { return placement ? placement->job.get() : nullptr; }

  ProcessKey key;
  pid_t pid;
  pid_t ppid;
  // The process that started this one. It stays the same when the kernel reparents an orphan.
  std::shared_ptr<const Process> parent;
  int depth = 0;
  uid_t uid;
  std::string comm;
  std::string command;
  Instant start;
  std::optional<Instant> end;
  int live_threads = 0;
  std::vector<ProbedLibrary> probed;
  std::string python;  // the Python version, if the process runs Python
  std::string python_error;
  std::vector<std::shared_ptr<const Module>> runtimes;
  bool inherits_mpi = false;  // it was forked from a process that had loaded one
  std::shared_ptr<const LateSettings> settings;
  uint64_t peak_pages = 0;
  int wait_status = 0;
  pid_t pgid = 0;
  bool is_reader = false;  // the daemon started it
  bool adopted = false;    // the process began before `start`, which is when we first saw it
  std::shared_ptr<Placement> placement;
  // We read these only when a thread has waited long for a pipe or a socket.
  std::vector<Channel> channels;
  Instant channels_read = Instant::min();
};

struct Thread {
  ThreadKey key;
  pid_t tid;
  std::shared_ptr<Process> process;
  std::string comm;
  std::shared_ptr<const PendingContext> creator;
  CpuMask cpus;
  uint32_t quota_millicpus = 0;
  uint64_t memory_limit_pages = 0;
  uint32_t last_cpu = 0;
  pid_t creator_tid = 0;
  Instant start;
  std::optional<Instant> end;
  // This record covers the child of `spinctl run` up to the moment that it execs the command.
  bool is_launcher = false;
  pid_t own_tid = 0;  // in its own PID namespace
};

}  // namespace spind
