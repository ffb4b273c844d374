#include "lib/analyze/analyze.h"
#include "lib/profile/landmarks.h"

namespace spind {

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
    const Frames frames = FramesOf(profile.stacks(), time.node());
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
