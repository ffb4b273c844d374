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

uint32_t StackSums::AddObject(v1::Object object) {
  const auto [entry, is_new] =
      objects_.try_emplace(object.SerializeAsString(), stacks_.objects_size() + 1);
  if (is_new) *stacks_.add_objects() = std::move(object);
  return entry->second;
}

uint32_t StackSums::AddLink(const Key& key) {
  const auto [entry, is_new] = links_.try_emplace(key, stacks_.links_size() + 1);
  if (is_new) *stacks_.add_links() = ToMessage(key, 0);
  return entry->second;
}

StackSums::Key StackSums::KeyOf(const v1::StackTime& time) {
  return {time.thread(), time.node(), StateOf(time),   ReasonOf(time), time.woken_by(),
          time.object(), time.link(), time.inferred(), time.unknown()};
}

v1::StackTime StackSums::ToMessage(const Key& key, double seconds) {
  v1::StackTime time;
  time.set_thread(key.thread);
  time.set_node(key.node);
  time.set_state(NameOf(key.state));
  time.set_reason(NameOf(key.reason));
  time.set_woken_by(key.woken_by);
  time.set_object(key.object);
  time.set_link(key.link);
  time.set_inferred(key.inferred);
  time.set_unknown(key.unknown);
  time.set_seconds(seconds);
  return time;
}

void StackSums::AddTime(const Key& key, double seconds) {
  v1::StackTime*& time = times_[key];
  if (time == nullptr) *(time = stacks_.add_times()) = ToMessage(key, 0);
  time->set_seconds(time->seconds() + seconds);
}

google::protobuf::RepeatedPtrField<v1::StackTime> StackSums::TakeTimes() {
  times_.clear();
  google::protobuf::RepeatedPtrField<v1::StackTime> times;
  times.Swap(stacks_.mutable_times());
  return times;
}

}  // namespace spind
