#pragma once

#include "absl/container/inlined_vector.h"
#include "daemon/assemble/objects.h"
#include "daemon/classify/shares.h"
#include "daemon/path/tracks.h"

namespace spind {

v1::Frame ToFrame(const Location& location);

// Writes stacks into a profile, by name. Addresses that have the same name become one frame.
class StackTable {
 public:
  explicit StackTable(const Slice& slice) : objects_(slice) {}

  // Threads are numbered from 1, in the profile's order.
  void Add(uint32_t thread, const Process& process, const Share& share, uint32_t waker);
  // The step must not be pending.
  Moment MomentOf(uint32_t thread, const Process& process, const Step& step);
  void AddCreator(const Stack& stack);

  StackSums& sums() { return sums_; }

 private:
  StackSums::Key KeyOf(uint32_t thread, const Process& process, const StackNode* leaf,
                       abi::Bucket bucket, const Activity& activity);
  uint32_t NodeOf(const StackNode* leaf);
  uint32_t Truncated(const StackNode* beyond);
  uint32_t Push(uint32_t caller, const Location& location);

  StackSums sums_;
  Objects objects_;
  absl::flat_hash_map<std::pair<const Location*, const Process*>, uint32_t> object_numbers_;
  absl::flat_hash_map<const StackNode*, Activity> activities_;
  // A function, and then those that are inlined in it.
  absl::flat_hash_map<const Location*, absl::InlinedVector<uint32_t, 2>> frames_of_location_;
  absl::flat_hash_map<const StackNode*, uint32_t> node_of_stack_;
};

}  // namespace spind
