#pragma once

#include "daemon/path/tracks.h"

namespace spind {

// Finds the thread that another thread is waiting for.
class Causes {
 public:
  struct Cause {
    const Track* track = nullptr;  // null if the time is the thread's own
    bool inferred = false;
  };

  // Inferences rest on what the threads did at `ticks`.
  Causes(const Tracks& tracks, const v1::Stacks& stacks, const std::vector<Instant>& ticks);

  Cause Of(const Track& waiter, const Moment& moment, Instant tick);

 private:
  enum class Circle { kThreads, kRanks, kFamily, kLaunched };
  struct Tries {
    double all = 0;
    double waiting = 0;
  };
  // How often a thread was waiting: in all, and while each of its peers was in each function.
  struct Coincidence {
    Tries overall;
    absl::flat_hash_map<std::pair<const Track*, size_t>, Tries> with;
  };

  bool IsLibraryPolling(const Moment& wait) const;
  const Track* WakerOf(const Track& waiter, const Moment& wait, Instant tick) const;
  Cause OfLauncher(const Track& launcher, const Track* waker, Instant tick);
  Cause OfUnended(const Track& waiter, const Moment& wait, Instant tick);
  Cause Infer(const Track& waiter, const Moment& wait, Circle circle, Instant tick);
  const std::vector<const Track*>& PeersOf(const Track& track, Circle circle);
  const Coincidence& CoincidenceOf(const Track& waiter, Circle circle);
  bool IsInSameRuntime(const Moment& spin, const Moment& other);
  size_t FunctionOf(const Moment& moment);

  const Tracks& tracks_;
  const v1::Stacks& stacks_;
  std::vector<Instant> ticks_;
  std::vector<const Track*> by_work_;
  std::map<std::pair<const v1::Process*, Circle>, std::vector<const Track*>> peers_;
  std::map<std::pair<const Track*, Circle>, Coincidence> coincidences_;
  absl::flat_hash_map<uint32_t, size_t> functions_;  // by node
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, bool> same_runtime_;
};

}  // namespace spind
