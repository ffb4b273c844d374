// Finds the threads that are meant to share some work evenly.
#pragma once

#include <set>

#include "lib/diagnose/diagnosis.h"

namespace spind {

// A runtime's team, a program's own pool of threads, or a pool of processes.
struct Crew {
  // Where the crew's work begins in one of the leader's stacks. The end, if the leader is alone.
  Frames::const_iterator EntryIn(const Frames& frames) const;

  std::set<const v1::Thread*> workers;
  // The thread that hands out the work, if it also does a share.
  const v1::Thread* leader = nullptr;
  // How many work at once, with the leader.
  uint32_t size = 0;
  const v1::Process* process = nullptr;  // null for a pool of processes
  const Team* team = nullptr;            // null unless it is a known runtime's
  // Otherwise, the function in which the leader does its share.
  const v1::Frame* shared = nullptr;
};

std::vector<Crew> FindCrews(Diagnosis& diagnosis);

}  // namespace spind
