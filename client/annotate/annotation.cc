#include "client/annotate/annotation.h"

#include <fmt/format.h>

#include <set>

#include "lib/names/pattern.h"
#include "lib/profile/landmarks.h"

namespace spinctl {
namespace {

// The functions that `wanted` accepts, by their time with callees, largest first.
std::vector<const spind::v1::Frame*> RankFunctions(
    const Profile& profile, const std::function<bool(const spind::v1::Frame&)>& wanted) {
  std::set<const spind::v1::Frame*> accepted;
  for (const spind::v1::Frame& frame : profile.stacks().frames()) {
    if (KindOf(frame) != FrameKind::kMarker && wanted(frame)) accepted.insert(&frame);
  }
  std::map<spind::FunctionKey, spind::Tally> functions;
  for (const spind::v1::StackTime& time : profile.stacks().times()) {
    std::set<spind::FunctionKey> seen;
    for (const spind::v1::Frame* frame : spind::FramesWithInlined(profile.stacks(), time.node())) {
      if (accepted.contains(frame) && seen.insert(spind::KeyOf(*frame)).second)
        functions[spind::KeyOf(*frame)].Add(frame, time.seconds());
    }
  }
  std::vector<const spind::v1::Frame*> ranked;
  ranked.reserve(functions.size());
  for (const auto& [key, tally] : functions) ranked.push_back(tally.Heaviest());
  std::ranges::stable_sort(ranked, std::greater(), [&](const spind::v1::Frame* frame) {
    return functions[spind::KeyOf(*frame)].seconds();
  });
  return ranked;
}

}  // namespace

absl::StatusOr<Choice> ChooseFunction(const Profile& profile, const std::string& pattern) {
  constexpr size_t kMostOthers = 4;
  if (pattern.empty()) {
    if (!profile.functions().empty()) return Choice{&profile.functions(0).frame()};
    return absl::NotFoundError("no work was sampled. Name a function with --function");
  }
  const spind::Pattern wanted(pattern);
  // A name may be copied from a report, with the marks and the line that follow it.
  std::vector<const spind::v1::Frame*> ranked = RankFunctions(profile, [&](const auto& frame) {
    return frame.name() == pattern || wanted.Matches(frame.name()) || Label(frame) == pattern ||
           Label(frame, false, false) == pattern;
  });
  if (ranked.empty()) {
    ranked = RankFunctions(profile, [&](const auto& frame) {
      return KindOf(frame) != FrameKind::kKernel && frame.name().find(pattern) != std::string::npos;
    });
  }
  if (ranked.empty()) {
    std::vector<std::string> names;
    for (const spind::v1::Frame& frame : profile.stacks().frames()) names.push_back(frame.name());
    names = wanted.Nearest(names);
    return absl::NotFoundError(
        fmt::format("no function '{}' was sampled. {}", pattern,
                    names.empty() ? "`spinctl tree --flat` lists those that were"
                                  : fmt::format("Did you mean {}?", fmt::join(names, ", "))));
  }
  Choice choice{ranked[0]};
  for (size_t i = 1; i < std::min(ranked.size(), kMostOthers + 1); ++i)
    choice.others.push_back(Label(*ranked[i], false, false));
  return choice;
}

Annotation AnnotateFunction(const Profile& profile, const spind::v1::Frame& function,
                            const std::vector<std::string>& folders) {
  Annotation annotation{function};
  AddLines(profile, annotation);
  AddSource(profile, folders, annotation);
  if (KindOf(function) == FrameKind::kNative) AddInstructions(profile, annotation);
  return annotation;
}

}  // namespace spinctl
