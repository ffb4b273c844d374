#include "lib/analyze/analyze.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/words.h"

namespace spind {

void MarkAmbiguousNames(v1::Profile& profile) {
  if (!profile.has_stacks()) return;
  std::map<std::pair<std::string, std::string_view>, std::vector<v1::Frame*>> namesakes;
  for (v1::Frame& frame : *profile.mutable_stacks()->mutable_frames()) {
    if (KindOf(frame) == FrameKind::kNative)
      namesakes[{ShortName(frame.name()), frame.library()}].push_back(&frame);
  }
  // A piece that the compiler has split off a function is still that function.
  const auto whole = [](const v1::Frame* frame) {
    return std::string_view(frame->name()).substr(0, frame->name().find(" [clone"));
  };
  for (const auto& [name, frames] : namesakes) {
    const bool differ =
        std::ranges::adjacent_find(frames, std::not_equal_to(), whole) != frames.end();
    for (v1::Frame* frame : frames) frame->set_ambiguous(differ);
  }
}

void AddFunctions(v1::Profile& profile) {
  constexpr int kMaxFunctions = 30;
  struct Function {
    Tally lines;
    Tally python;
  };
  std::map<FunctionKey, Function> functions;
  double rooted_s = 0;
  for (const v1::StackTime& time : profile.stacks().times()) {
    if (StateOf(time) != State::kWork) continue;
    const Frames frames = FramesWithOwnInlined(profile.stacks(), time.node());
    if (!frames.empty() && KindOf(*frames.front()) != FrameKind::kMarker)
      rooted_s += time.seconds();
    const v1::Frame* running = RunningFunction(frames);
    if (running == nullptr) continue;
    Function& function = functions[KeyOf(*running)];
    function.lines.Add(running, time.seconds());
    if (!IsPython(*running)) function.python.Add(InnermostPython(frames), time.seconds());
  }
  profile.mutable_sampling()->set_rooted_s(rooted_s);
  for (const auto& [key, function] : functions) {
    v1::Function& message = *profile.add_functions();
    *message.mutable_frame() = *function.lines.Heaviest();
    message.set_seconds(function.lines.seconds());
    if (const v1::Frame* line = function.python.Heaviest()) *message.mutable_python() = *line;
  }
  KeepLargest(*profile.mutable_functions(), kMaxFunctions);
}

}  // namespace spind
