#pragma once

#include <deque>

#include "daemon/base/types.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/stack_sums.h"

namespace spind {

// A step, in the terms of a profile.
struct Moment {
  // What a thread polls for, whether it is on a CPU just now or not.
  enum class Polls { kNothing, kThreads, kTeam, kRanks };

  bool IsSample() const { return from == until; }

  Instant from;
  Instant until;
  Nanos period;
  StackSums::Key what;
  ThreadKey waker{};
  Polls polls = Polls::kNothing;
  bool timed = false;  // the wait has a timeout
  bool only_yields = false;
};

// All the moments of one thread. A stand-in has a track for each thread that was merged into it.
struct Track {
  bool IsAlive(Instant time) const { return start <= time && time <= end; }
  // The wait that spans a tick, or else the sample that was taken at it. Null if there is neither.
  const Moment* At(Instant tick) const;

  uint32_t number;
  ThreadOf whose;
  Instant start;
  Instant end;
  std::vector<Moment> waits;  // both in order of time
  std::vector<Moment> samples;
  std::vector<Moment> retries;
  bool never_waits = false;
};

// The tracks of a profile's threads.
class Tracks {
 public:
  // The profile must have its processes and their roles. Its times count from `begin`.
  Tracks(const v1::Profile& profile, Instant begin);

  // Call Name for every thread, then Add for every moment, and then Close.
  void Name(ThreadKey key, uint32_t number);
  void Add(ThreadKey key, const Moment& moment, bool is_retries);
  void Close();

  const v1::Profile& profile() const { return profile_; }
  Instant TimeAt(double seconds) const { return begin_ + FromSeconds(seconds); }
  const std::deque<Track>& all() const { return tracks_; }
  // These return null for a thread that is not in the profile.
  const Track* Find(ThreadKey key) const;
  const Track* FindId(uint32_t tid, Instant time) const;

  int DepthOf(const v1::Process* process) const;
  bool Descends(const v1::Process* process, const v1::Process* ancestor) const;

 private:
  const v1::Profile& profile_;
  const Instant begin_;
  const std::vector<ThreadOf> threads_;
  std::deque<Track> tracks_;
  absl::flat_hash_map<ThreadKey, Track*> by_key_;
  absl::flat_hash_map<uint32_t, std::vector<const Track*>> by_id_;
  absl::flat_hash_map<const v1::Process*, const v1::Process*> parents_;
};

}  // namespace spind
