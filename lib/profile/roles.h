// Tells the processes and threads that matter to a user from those that only stand by.
#pragma once

#include <string>

#include "lib/profile/stacks.h"

namespace spind {

// Returns the index of each process's parent, or -1. The result has no cycle.
std::vector<int> ParentsOf(const v1::Profile& profile);

// Whether the process is the one that `profile.pid` names.
inline bool IsTarget(const v1::Profile& profile, const v1::Process& process) {
  return process.pid() == profile.pid() &&
         (process.host().empty() || process.host() == profile.host());
}

// Sets `launcher` on processes and `dormant` on threads.
void MarkRoles(v1::Profile& profile);

inline bool StandsBy(const ThreadOf& one) {
  return one.process->launcher() || one.thread->dormant();
}

// The ledgers of the threads that do not stand by, added up.
v1::Ledger SumOfActive(const v1::Profile& profile);

// The program that the user came to run: the target, or else what it launched. It is a launcher
// only if no program ran for half of the time. Null if there is none.
const v1::Process* MainProcess(const v1::Profile& profile);

// "rank 0", or the name of the program or thread. Namesakes of the main process and of a main
// thread are told from them, as in "python3 child" and "python3 thread".
std::string NameOf(const v1::Process& process);
std::string NameOf(const ThreadOf& one, const v1::Process* main);

}  // namespace spind
