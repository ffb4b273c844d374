#pragma once

#include <set>

#include "lib/profile/landmarks.h"

namespace spind {

// Where one thread was at the end of a profile.
struct Stop {
  State state() const { return StateOf(*time); }
  WaitReason reason() const { return ReasonOf(*time); }

  const v1::StackTime* time;
  ThreadOf whose;
  Frames frames;
  const v1::Object* object;  // null if it is unknown
  bool in_pool;              // it is a worker of a known runtime
};
using Stops = std::vector<const Stop*>;

// Decides whether a job had stopped making progress. docs/hangs.md has the rules.
class Standstill {
 public:
  explicit Standstill(const v1::Profile& profile);

  // Threads that each wait for the next, the last of them for the first. Empty if there are none.
  Stops FindCycle() const;
  // The job's threads, if none of them can go on by itself or be woken from outside, but by
  // a message. Otherwise empty.
  Stops FindHopeless() const;

 private:
  const Stop* AwaitedBy(const Stop& stop) const;
  bool RelaysOutside(uint32_t pid, const Stop& waiter) const;
  bool AwaitsSignal(const Stop& stop) const;
  bool MayGoOn(const Stop& stop) const;

  std::vector<Stop> stops_;
  std::map<uint32_t, const Stop*> by_tid_;
  std::map<uint32_t, Stops> by_pid_;                 // without pools' workers
  std::map<uint32_t, std::set<uint32_t>> launched_;  // each launcher's programs that are alive
  int programs_ = 0;                                 // processes that are not launchers
};

}  // namespace spind
