#include <fmt/format.h>

#include "lib/analyze/analyze.h"
#include "lib/catalog/runtimes.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

// Returns, for each thread, the library of its outermost frame outside the C and C++ libraries.
std::vector<std::string_view> FindHomes(const v1::Profile& profile, size_t threads) {
  std::vector<std::string_view> homes(threads);
  for (const v1::StackTime& time : profile.stacks().times()) {
    if (!homes[time.thread()].empty()) continue;
    const Frames frames = FramesOf(profile.stacks(), time.node());
    if (frames.empty() || KindOf(*frames.front()) == FrameKind::kMarker) continue;
    const auto entry = std::find_if(frames.begin(), frames.end(), [](const v1::Frame* frame) {
      return frame->interpreter() || IsOwnNative(*frame);
    });
    if (entry != frames.end()) homes[time.thread()] = (*entry)->library();
  }
  return homes;
}

std::string_view CreatingLibrary(const Frames& creator) {
  const auto found = std::find_if(creator.rbegin(), creator.rend(), [](const v1::Frame* frame) {
    return frame->interpreter() || IsOwnNative(*frame);
  });
  return found == creator.rend() ? std::string_view() : (*found)->library();
}

std::string DescribeOrigin(const Frames& creator) {
  const std::vector<ImportInProgress> imports = ImportsIn(creator);
  if (imports.empty()) {
    const v1::Frame* line = OwnLine(creator);
    return line == nullptr ? "" : Label(*line);
  }
  const auto inner =
      std::find_if(imports.rbegin(), imports.rend(), [](auto& one) { return one.installed; });
  const std::string& outer = imports.front().package;
  if (inner == imports.rend() || inner->package == outer) return fmt::format("`import {}`", outer);
  return fmt::format("`import {}` under `import {}`", inner->package, outer);
}

}  // namespace

void AddWorkers(v1::Profile& profile) {
  if (!profile.has_stacks()) return;
  const v1::Stacks& stacks = profile.stacks();
  const std::vector<ThreadOf> threads = NumberThreads(profile);
  const std::vector<std::string_view> homes = FindHomes(profile, threads.size());
  std::map<std::pair<uint32_t, std::string_view>, v1::Runtime*> by_library;
  for (v1::Runtime& runtime : *profile.mutable_runtimes())
    by_library[{runtime.pid(), runtime.library()}] = &runtime;

  std::map<v1::Runtime*, std::vector<const v1::Thread*>> workers;
  for (int number = 1; number < std::ssize(threads); ++number) {
    const auto& [process, thread] = threads[number];
    const Frames creator =
        FramesOf(stacks, number <= stacks.creators_size() ? stacks.creators(number - 1) : 0);
    const auto found = by_library.find(
        {process->pid(), homes[number].empty() ? CreatingLibrary(creator) : homes[number]});
    if (found == by_library.end() || thread->tid() == process->pid()) continue;
    v1::Runtime& runtime = *found->second;
    workers[&runtime].push_back(thread);
    runtime.add_tids(thread->tid());
    if (runtime.started_by().empty()) runtime.set_started_by(DescribeOrigin(creator));
  }

  // A BLAS that runs on another runtime has as many threads as that one.
  std::map<std::pair<uint32_t, std::string_view>, uint32_t> layers;
  for (v1::Runtime& runtime : *profile.mutable_runtimes()) {
    runtime.set_threads(MostAtOnce(workers[&runtime]) + 1);
    const std::string_view layer = RuntimeOf(RuntimeNamed(runtime.name())).layer;
    if (layer.empty()) continue;
    uint32_t& most = layers[{runtime.pid(), layer}];
    most = std::max(most, runtime.threads());
  }
  for (v1::Runtime& runtime : *profile.mutable_runtimes())
    runtime.set_threads(std::max(runtime.threads(), layers[{runtime.pid(), runtime.threading()}]));
}

}  // namespace spind
