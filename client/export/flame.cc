#include "client/export/flame.h"

#include <fmt/format.h>

#include "client/export/formats.h"
#include "client/views/call_tree.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/roles.h"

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

void Flame::Add(const std::string& view, const spind::v1::Profile& profile, int run) {
  constexpr int kMostApart = 16;
  std::map<std::string_view, int> namesakes;
  for (const spind::v1::Process& process : profile.processes()) ++namesakes[process.comm()];
  std::vector<uint64_t>& times = views_[view];
  const std::vector<spind::ThreadOf> threads = spind::NumberThreads(profile);
  absl::flat_hash_map<const spind::v1::Frame*, uint32_t> labels;
  for (const auto& frame : profile.stacks().frames())
    labels[&frame] = LabelOf(Label(frame, true, false));
  for (const spind::v1::StackTime& time : profile.stacks().times()) {
    const auto state = static_cast<int>(StateOf(time));
    if (state >= std::ssize(kStates)) continue;
    spind::Frames frames = spind::FramesWithInlined(profile.stacks(), time.node());
    HideInterpreter(frames);
    const auto& [process, thread] = threads[time.thread()];
    if (spind::StandsBy({process, thread})) {
      if (run >= 0) continue;
      stand_by_.insert(time.thread());
    }
    std::string root = process->comm();
    if (namesakes[process->comm()] <= kMostApart) {
      if (process->has_rank()) root = fmt::format("rank {} {}", process->rank(), root);
      if (run < 0 && process->pid() != 0)
        root += fmt::format(" (pid {}{})", process->pid(),
                            process->host().empty() ? "" : " on " + process->host());
    }
    const bool apart = thread->tid() != process->pid() && view != "regions";
    uint32_t node = Child(0, LabelOf(apart ? root + ", other threads" : root));
    for (const spind::v1::Frame* frame : frames) {
      if (!spind::IsImportMachinery(*frame)) node = Child(node, labels[frame]);
    }
    if (frames.empty()) node = Child(node, LabelOf("[no stack]"));
    if (const spind::v1::Object* object = spind::ObjectOf(profile.stacks(), time);
        run < 0 && StateOf(time) == spind::State::kBlocked && object != nullptr &&
        !object->name().empty())
      node = Child(node, LabelOf("[" + WaitText(StateOf(time), ReasonOf(time), object) + "]"));
    times.insert(times.end(), {node, static_cast<uint64_t>(run < 0 ? state : run), time.thread(),
                               static_cast<uint64_t>(std::llround(time.seconds() * 1e6))});
  }
}

nlohmann::json Flame::ToJson() const {
  return {{"labels", labels_},
          {"parents", parents_},
          {"nodeLabels", node_labels_},
          {"views", views_},
          {"standBy", stand_by_}};
}

}  // namespace spinctl
