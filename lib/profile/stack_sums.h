#pragma once

#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "lib/profile/kinds.h"

namespace spind {

// Builds the stacks of a profile. It stores each frame and each node once, and adds up the time of
// equal keys. The daemon fills it from samples, and joining fills it from other profiles.
class StackSums {
 public:
  // The fields of v1::StackTime that tell one entry from another.
  struct Key {
    bool operator==(const Key&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Key& key) {
      return Hash::combine(std::move(hash), key.thread, key.node, key.state, key.reason,
                           key.woken_by, key.object, key.link, key.inferred, key.unknown);
    }

    uint32_t thread;
    uint32_t node;
    State state;
    WaitReason reason;
    uint32_t woken_by = 0;
    uint32_t object = 0;
    uint32_t link = 0;
    bool inferred = false;
    bool unknown = false;
  };

  static Key KeyOf(const v1::StackTime& time);
  static v1::StackTime ToMessage(const Key& key, double seconds);

  // Returns the frame's index.
  uint32_t AddFrame(v1::Frame frame);
  // Returns the node's number. Nodes count from 1, and a `caller` of 0 makes a root.
  uint32_t AddNode(uint32_t caller, uint32_t frame);
  // These two return numbers that count from 1.
  uint32_t AddObject(v1::Object object);
  uint32_t AddLink(const Key& key);
  void AddTime(const Key& key, double seconds);

  // Removes the times added so far. Frames and nodes stay, so later times can share them.
  google::protobuf::RepeatedPtrField<v1::StackTime> TakeTimes();

  v1::Stacks& stacks() { return stacks_; }

 private:
  v1::Stacks stacks_;
  absl::flat_hash_map<std::string, uint32_t> frames_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> nodes_;
  absl::flat_hash_map<Key, v1::StackTime*> times_;
  absl::flat_hash_map<std::string, uint32_t> objects_;
  absl::flat_hash_map<Key, uint32_t> links_;
};

}  // namespace spind
