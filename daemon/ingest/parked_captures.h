#pragma once

#include "daemon/base/blocking_pool.h"
#include "daemon/collect/waits.h"

namespace spind {

// Takes the stacks of open waits, off the event loop. Reading a thread's memory can hang, so each
// user's waits are taken separately, in a lane of their own.
class ParkedCaptures {
 public:
  ParkedCaptures(const Loop& loop, ParkedStacks stacks)
      : stacks_(std::move(stacks)), pool_(loop, abi::kCaptureLanes) {}

  // Returns false if the wait cannot be taken now, because its user's lane has hung.
  bool Want(uid_t user, uint64_t wait_id);
  void Start();

  // Whether any capture is under way, and has not hung.
  bool busy() const;

 private:
  struct Lane {
    uid_t user;
    Instant since;
  };

  static bool HasHung(const std::optional<Lane>& lane);

  ParkedStacks stacks_;
  BlockingPool pool_;
  std::array<std::optional<Lane>, abi::kCaptureLanes> lanes_;
  std::map<uid_t, std::vector<uint64_t>> wanted_;
};

}  // namespace spind
