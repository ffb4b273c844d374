#pragma once

#include "daemon/assemble/snapshot.h"
#include "daemon/config/features.h"
#include "daemon/history/timeline.h"
#include "daemon/model/timed.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// What every profile says about the node. It never changes once the daemon has started.
struct NodeFacts {
  v1::Machine machine;
  Features features;
  int cpus = 0;  // all the node's CPUs, online or not
};

// Returns a note on what is lost if the node has more CPUs than a mask holds, or else "".
std::string CpuLimitNote(int cpus);

// Everything that one profile is built from. It shares nothing changeable with the event loop.
struct AnswerParts {
  Snapshot snapshot;
  bool has_phases = false;  // each of the snapshot's slices is then a phase
  std::map<std::string, Crowding> crowding;
  std::optional<v1::Job> job;
  bool root_is_hidden = false;  // the target's root has become another user's program
  bool code_is_unread = false;  // the readers had not finished with it
  size_t more_roots = 0;
  v1::Hardware hardware;
  TimedResults timed;
  NodeFacts node;
};

// Assembles, analyses and diagnoses a profile. This can take seconds, so it runs on a profile
// thread.
absl::StatusOr<v1::Profile> BuildAnswer(AnswerParts parts);

}  // namespace spind
