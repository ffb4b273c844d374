// Who the history is about. A record lives for as long as any part of the history mentions it.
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

namespace spind {

struct ProbedLibrary {
  std::string path;
  Instant mapped;
  bool counts_calls;  // or else only the intervals between its dispatches are measured
  std::optional<Instant> counted_from;
  std::string error;
  Instant debugged_until = Instant::min();  // it had no probes for some time before this
};

// The environment variables of a program that are on the allow-list.
using Settings = std::map<std::string, std::string>;

// Those of one program. A forked child shares them until it runs another.
struct LateSettings {
  std::optional<Settings> values;
};

// A scheduler's job.
struct BatchJob {
  std::string scheduler;
  std::string cgroup_id;
  std::string id;
  // Schedulers start a job as root. Where its cgroup names no owner, the first other user is it.
  uid_t owner = 0;
  bool owner_known = false;
};

// What a process's cgroups say. A forked child shares it until either moves.
struct Placement {
  uint64_t cgroups = 0;  // as in a reading; 0 if they have to be read again
  std::shared_ptr<BatchJob> job;
  std::string step;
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
  // The process that started it, even after that has exited and the kernel has given it another.
  std::shared_ptr<const Process> parent;
  int depth = 0;
  uid_t uid;
  std::string comm;
  std::string command;
  Instant start;
  std::optional<Instant> end;
  int live_threads = 0;
  std::vector<ProbedLibrary> probed;
  std::string python;  // its version, if it runs one
  std::string python_error;
  std::vector<std::shared_ptr<const Module>> runtimes;
  std::shared_ptr<const LateSettings> settings;
  uint64_t peak_pages = 0;
  int wait_status = 0;
  pid_t pgid = 0;
  bool adopted = false;  // it is older than `start`
  std::shared_ptr<Placement> placement;
};

struct Thread {
  ThreadKey key;
  pid_t tid;
  std::shared_ptr<Process> process;
  std::string comm;
  std::shared_ptr<const PendingContext> creator;
  CpuMask cpus;
  uint32_t quota_millicpus = 0;
  uint32_t last_cpu = 0;
  pid_t creator_tid = 0;
  Instant start;
  std::optional<Instant> end;
  // It is `spinctl run`'s child, up to the moment that it became the command.
  bool is_launcher = false;
};

}  // namespace spind
