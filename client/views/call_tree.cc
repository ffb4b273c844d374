#include "client/views/call_tree.h"

#include <set>

#include "absl/container/flat_hash_map.h"
#include "client/views/text.h"
#include "lib/profile/landmarks.h"

namespace spinctl {
namespace {

using Path = std::vector<const std::string*>;
using Labels = absl::flat_hash_map<const spind::v1::Frame*, std::string>;

bool Selects(const TreeOptions& options, const spind::v1::StackTime& time,
             const spind::v1::Thread& thread) {
  const auto& states = options.states;
  if (!states.empty() && std::find(states.begin(), states.end(), time.state()) == states.end())
    return false;
  return IsNamedBy(thread, options.thread);
}

// Returns an empty path if no frame matches the function filter.
Path PathOf(std::vector<const spind::v1::Frame*> frames, const Labels& labels,
            const TreeOptions& options) {
  static const std::string kNoStack = "[no stack]";
  // As in Profile.libraries, the kernel and the interpreter work for their callers.
  if (((options.python || options.libraries) && HideInterpreter(frames)) || options.libraries)
    std::erase_if(frames, [](const auto* frame) { return KindOf(*frame) == FrameKind::kKernel; });
  if (options.order == TreeOptions::Order::kBottomUp) std::ranges::reverse(frames);
  const auto matches = [&](const std::string& text) {
    return text.find(options.function) != std::string::npos;
  };
  Path path;
  for (const auto* frame : frames) {
    if (options.libraries && !path.empty() && *path.back() == labels.at(frame)) continue;
    if (!path.empty() || matches(labels.at(frame)) || matches(frame->name()))
      path.push_back(&labels.at(frame));
  }
  if (frames.empty() && matches(kNoStack)) path.push_back(&kNoStack);
  return path;
}

}  // namespace

bool IsNamedBy(const spind::v1::Thread& thread, const std::string& text) {
  const bool is_id = !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
  return is_id ? std::to_string(thread.tid()) == text
               : thread.comm().find(text) != std::string::npos;
}

bool HideInterpreter(std::vector<const spind::v1::Frame*>& frames) {
  const auto first =
      std::find_if(frames.begin(), frames.end(), [](const auto* f) { return spind::IsPython(*f); });
  if (first == frames.end()) return false;
  frames.erase(frames.begin() + (KindOf(*frames.front()) == FrameKind::kMarker ? 1 : 0), first);
  std::erase_if(frames, [](const auto* frame) { return frame->interpreter(); });
  return true;
}

CallTree BuildCallTree(const spind::v1::Profile& profile, const TreeOptions& options) {
  const std::vector<spind::ThreadOf> threads = spind::NumberThreads(profile);
  Labels labels;
  for (const auto& frame : profile.stacks().frames()) {
    const std::string_view library = options.libraries ? spind::LibraryOf(frame) : "";
    labels[&frame] = !library.empty()
                         ? std::string(options.whole_names ? library : spind::LibraryTitle(library))
                         : (options.whole_names ? spind::WholeLabel : Label)(frame, options.lines,
                                                                             options.lines);
  }

  CallTree root;
  for (const spind::v1::StackTime& time : profile.stacks().times()) {
    const auto state = static_cast<size_t>(StateOf(time));
    if (state >= kStates.size() || !Selects(options, time, *threads[time.thread()].thread))
      continue;
    const Path path =
        PathOf(spind::FramesWithInlined(profile.stacks(), time.node()), labels, options);
    if (path.empty()) continue;
    root.by_state[state] += time.seconds();
    CallTree* node = &root;
    std::set<const CallTree*> counted;
    for (const std::string* label : path) {
      node = &(options.order == TreeOptions::Order::kFlat ? root : *node).children[*label];
      if (counted.insert(node).second) node->by_state[state] += time.seconds();
    }
    if (options.order == TreeOptions::Order::kBottomUp) node = &root.children[*path.front()];
    node->self += time.seconds();
  }
  return root;
}

}  // namespace spinctl
