#include "lib/analyze/analyze.h"
#include "lib/catalog/jits.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/words.h"

namespace spind {

void AddLibraries(v1::Profile& profile) {
  constexpr int kMaxLibraries = 30;
  std::map<std::string, v1::Library, std::less<>> libraries;
  std::map<std::string_view, double> settings;
  for (const v1::StackTime& time : profile.stacks().times()) {
    const State state = StateOf(time);
    if (state != State::kWork && state != State::kSpin) continue;
    const Frames frames = FramesOf(profile.stacks(), time.node());
    const v1::Frame* running = RunningFunction(frames);
    if (running == nullptr) continue;
    v1::Library& library = libraries[std::string(LibraryOf(*running))];
    if (state == State::kSpin) {
      library.set_spin_s(library.spin_s() + time.seconds());
      continue;
    }
    library.set_seconds(library.seconds() + time.seconds());
    if (IsNamed(*running)) continue;
    library.set_unnamed_s(library.unnamed_s() + time.seconds());
    // The nearest caller that has a JIT compiler is taken to have made the code.
    for (auto at = frames.rbegin(); running->library() == kJitLibrary && at != frames.rend();
         ++at) {
      const std::string_view setting = SettingOfJitIn(FileName((*at)->library()));
      if (setting.empty()) continue;
      settings[setting] += time.seconds();
      break;
    }
  }
  for (const v1::Library& old : profile.libraries()) {
    if (libraries.contains(old.path())) libraries[old.path()].set_package(old.package());
  }
  profile.clear_libraries();
  for (auto& [path, library] : libraries) {
    library.set_path(path);
    if (path == kJitLibrary && !settings.empty())
      library.set_setting(std::string(
          std::ranges::max_element(settings, {}, [](auto& one) { return one.second; })->first));
    *profile.add_libraries() = std::move(library);
  }
  KeepLargest(*profile.mutable_libraries(), kMaxLibraries);
}

}  // namespace spind
