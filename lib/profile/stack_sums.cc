#include "lib/profile/stack_sums.h"

namespace spind {

uint32_t StackSums::AddFrame(v1::Frame frame) {
  const auto [entry, is_new] =
      frames_.try_emplace(frame.SerializeAsString(), stacks_.frames_size());
  if (is_new) *stacks_.add_frames() = std::move(frame);
  return entry->second;
}

uint32_t StackSums::AddNode(uint32_t caller, uint32_t frame) {
  uint32_t& node = nodes_[{caller, frame}];
  if (node == 0) {
    stacks_.add_node_callers(caller);
    stacks_.add_node_frames(frame);
    node = stacks_.node_frames_size();
  }
  return node;
}

void StackSums::AddTime(const Key& key, double seconds) {
  v1::StackTime*& time = times_[key];
  if (time == nullptr) {
    time = stacks_.add_times();
    time->set_thread(key.thread);
    time->set_node(key.node);
    time->set_state(NameOf(key.state));
    time->set_reason(NameOf(key.reason));
    time->set_woken_by(key.woken_by);
  }
  time->set_seconds(time->seconds() + seconds);
}

google::protobuf::RepeatedPtrField<v1::StackTime> StackSums::TakeTimes() {
  times_.clear();
  google::protobuf::RepeatedPtrField<v1::StackTime> times;
  times.Swap(stacks_.mutable_times());
  return times;
}

}  // namespace spind
