#include <fmt/format.h>

#include "lib/analyze/analyze.h"
#include "lib/catalog/runtimes.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/sums.h"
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

// Returns, for each thread, the outermost frame of a runtime that is known by its functions' names.
std::vector<std::pair<RuntimeId, const v1::Frame*>> FindNamedHomes(const v1::Stacks& stacks,
                                                                   size_t threads) {
  std::vector<RuntimeId> of_frame;
  for (const v1::Frame& frame : stacks.frames())
    of_frame.push_back(frame.inlined() ? 0 : MeaningOfFunction(frame.name()).runtime);
  std::vector<std::pair<RuntimeId, const v1::Frame*>> of_node(1);
  for (int i = 0; i < stacks.node_frames_size(); ++i) {
    const auto frame = static_cast<int>(stacks.node_frames(i));
    const auto outer = of_node[stacks.node_callers(i)];
    of_node.push_back(outer.first != 0 ? outer : std::pair(of_frame[frame], &stacks.frames(frame)));
  }
  std::vector<std::pair<RuntimeId, const v1::Frame*>> homes(threads);
  for (const v1::StackTime& time : stacks.times()) {
    if (of_node[time.node()].first != 0) homes[time.thread()] = of_node[time.node()];
  }
  return homes;
}

v1::Runtime* AddNamedRuntime(const v1::Process& process, const Runtime& known,
                             const std::string& library, v1::Profile& profile) {
  v1::Runtime& runtime = *profile.add_runtimes();
  runtime.set_pid(process.pid());
  runtime.set_name(std::string(known.name));
  runtime.set_library(library);
  AddSpinOf(process, library, runtime);
  return &runtime;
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

  const auto named_homes = FindNamedHomes(stacks, threads.size());
  std::map<std::pair<uint32_t, RuntimeId>, v1::Runtime*> by_name;
  for (v1::Runtime& runtime : *profile.mutable_runtimes())
    by_name[{runtime.pid(), RuntimeNamed(runtime.name())}] = &runtime;

  std::map<v1::Runtime*, std::vector<const v1::Thread*>> workers;
  for (int number = 1; number < std::ssize(threads); ++number) {
    const auto& [process, thread] = threads[number];
    const Frames creator =
        FramesOf(stacks, number <= stacks.creators_size() ? stacks.creators(number - 1) : 0);
    const auto found = by_library.find(
        {process->pid(), homes[number].empty() ? CreatingLibrary(creator) : homes[number]});
    v1::Runtime* home = found == by_library.end() ? nullptr : found->second;
    // Such a runtime may have several pools, most of which are never used.
    if (const auto& [id, frame] = named_homes[number];
        id != 0 && !thread->dormant() && process->pid() != 0) {
      v1::Runtime*& named = by_name[{process->pid(), id}];
      if (named == nullptr)
        named = AddNamedRuntime(*process, RuntimeOf(id), frame->library(), profile);
      if (RuntimeOf(id).family != RuntimeFamily::kOther) home = named;
    }
    if (home == nullptr || thread->tid() == process->pid()) continue;
    v1::Runtime& runtime = *home;
    workers[&runtime].push_back(thread);
    runtime.add_tids(thread->tid());
    if (runtime.started_by().empty()) runtime.set_started_by(DescribeOrigin(creator));
  }

  // A BLAS that runs on another runtime has as many threads as that one.
  std::map<std::pair<uint32_t, std::string_view>, uint32_t> layers;
  for (v1::Runtime& runtime : *profile.mutable_runtimes()) {
    const Runtime& known = RuntimeOf(RuntimeNamed(runtime.name()));
    runtime.set_threads(
        std::max(1U, MostAtOnce(workers[&runtime]) + (known.caller_sleeps ? 0 : 1)));
    const std::string_view layer = known.layer;
    if (layer.empty()) continue;
    uint32_t& most = layers[{runtime.pid(), layer}];
    most = std::max(most, runtime.threads());
  }
  for (v1::Runtime& runtime : *profile.mutable_runtimes())
    runtime.set_threads(std::max(runtime.threads(), layers[{runtime.pid(), runtime.threading()}]));
}

}  // namespace spind
