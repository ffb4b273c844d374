#pragma once

#include "daemon/classify/shares.h"
#include "spind/v1/profile.pb.h"

namespace spind {

v1::Frame ToFrame(const Location& location);

// Writes stacks into a profile, by name. Addresses that have the same name become one frame.
class StackTable {
 public:
  explicit StackTable(v1::Stacks& table) : table_(table), times_of_(&table) {}

  // From now on times go to `other`, though they still refer to this table's nodes.
  void WriteTimesTo(v1::Stacks& other) {
    times_of_ = &other;
    times_.clear();
  }

  // Threads are numbered from 1, in the profile's order.
  void Add(uint32_t thread, const Share& share, uint32_t waker);
  void AddCreator(const Stack& stack);

 private:
  uint32_t NodeOf(const StackNode* leaf);
  uint32_t Truncated(const StackNode* beyond);
  uint32_t Push(uint32_t caller, const Location& location);

  v1::Stacks& table_;
  v1::Stacks* times_of_;
  absl::flat_hash_map<const Location*, uint32_t> frame_of_location_;
  absl::flat_hash_map<std::string, uint32_t> frames_;
  absl::flat_hash_map<const StackNode*, uint32_t> node_of_stack_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> nodes_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, abi::Bucket, bool, uint32_t>, v1::StackTime*>
      times_;
};

}  // namespace spind
