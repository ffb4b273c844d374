#include "client/export/flame.h"

#include "client/export/formats.h"
#include "client/views/call_tree.h"
#include "lib/profile/landmarks.h"

namespace spinctl {

uint32_t Flame::LabelOf(const std::string& text) {
  const auto [entry, is_new] = label_numbers_.try_emplace(text, labels_.size());
  if (is_new) labels_.push_back(Harmless(text));
  return entry->second;
}

uint32_t Flame::Child(uint32_t parent, uint32_t label) {
  const auto [entry, is_new] = children_.try_emplace({parent, label}, parents_.size());
  if (is_new) {
    parents_.push_back(parent);
    node_labels_.push_back(label);
  }
  return entry->second;
}

void Flame::Add(const spind::v1::Profile& profile, int column) {
  const std::vector<spind::ThreadOf> threads = spind::NumberThreads(profile);
  absl::flat_hash_map<const spind::v1::Frame*, uint32_t> labels;
  for (const auto& frame : profile.stacks().frames())
    labels[&frame] = LabelOf(Label(frame, true, false));
  for (const spind::v1::StackTime& time : profile.stacks().times()) {
    const auto state = static_cast<int>(StateOf(time));
    if (state >= std::ssize(kStates)) continue;
    spind::Frames frames = spind::FramesOf(profile.stacks(), time.node());
    HideInterpreter(frames);
    const auto& [process, thread] = threads[time.thread()];
    uint32_t node =
        Child(0, LabelOf(thread->tid() == process->pid() ? process->comm()
                                                         : process->comm() + ", other threads"));
    for (const spind::v1::Frame* frame : frames) {
      if (!spind::IsImportMachinery(*frame)) node = Child(node, labels[frame]);
    }
    if (frames.empty()) node = Child(node, LabelOf("[no stack]"));
    times_.insert(times_.end(), {node, static_cast<uint64_t>(column < 0 ? state : column),
                                 static_cast<uint64_t>(std::llround(time.seconds() * 1e6))});
  }
}

nlohmann::json Flame::ToJson() const {
  return {
      {"labels", labels_}, {"parents", parents_}, {"nodeLabels", node_labels_}, {"times", times_}};
}

}  // namespace spinctl
