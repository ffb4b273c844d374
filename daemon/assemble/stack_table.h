#pragma once

#include "daemon/classify/shares.h"
#include "lib/profile/stack_sums.h"

namespace spind {

v1::Frame ToFrame(const Location& location);

// Writes stacks into a profile, by name. Addresses that have the same name become one frame.
class StackTable {
 public:
  // Threads are numbered from 1, in the profile's order.
  void Add(uint32_t thread, const Share& share, uint32_t waker);
  void AddCreator(const Stack& stack);

  StackSums& sums() { return sums_; }

 private:
  uint32_t NodeOf(const StackNode* leaf);
  uint32_t Truncated(const StackNode* beyond);
  uint32_t Push(uint32_t caller, const Location& location);

  StackSums sums_;
  absl::flat_hash_map<const Location*, uint32_t> frame_of_location_;
  absl::flat_hash_map<const StackNode*, uint32_t> node_of_stack_;
};

}  // namespace spind
