#include "lib/profile/rearrange.h"

#include <set>

#include "lib/profile/landmarks.h"
#include "lib/profile/stack_sums.h"

namespace spind {
namespace {

// The nodes of a stack, from the root to the leaf.
std::vector<uint32_t> NodesOf(const v1::Stacks& stacks, uint32_t node) {
  std::vector<uint32_t> nodes;
  for (; node != 0; node = stacks.node_callers(static_cast<int>(node) - 1)) nodes.push_back(node);
  std::ranges::reverse(nodes);
  return nodes;
}

class Regions {
 public:
  explicit Regions(const v1::Profile& profile)
      : stacks_(profile.stacks()), threads_(NumberThreads(profile)) {
    for (const v1::Runtime& runtime : profile.runtimes()) {
      for (const uint32_t tid : runtime.tids())
        pools_[{runtime.host(), runtime.pid(), tid}] = runtime.library();
      if (!runtime.tids().empty()) libraries_.insert(runtime.library());
    }
    for (const v1::StackTime& time : stacks_.times()) {
      if (StateOf(time) == State::kWork && PoolOf(time).empty()) NoteTasks(time);
    }
  }

  // `grown` starts as a copy of the nodes, and gets new ones after them.
  void Write(v1::Stacks& grown) const {
    StackSums sums;
    absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> known;
    for (int i = 0; i < stacks_.node_frames_size(); ++i)
      known[{stacks_.node_callers(i), stacks_.node_frames(i)}] = i + 1;
    const auto graft = [&](uint32_t caller, uint32_t like) {
      const uint32_t frame = stacks_.node_frames(static_cast<int>(like) - 1);
      const auto [entry, is_new] = known.try_emplace({caller, frame}, grown.node_frames_size() + 1);
      if (is_new) grown.add_node_callers(caller), grown.add_node_frames(frame);
      return entry->second;
    };
    for (const v1::StackTime& time : stacks_.times()) {
      StackSums::Key key = StackSums::KeyOf(time);
      const std::vector<uint32_t> nodes = NodesOf(stacks_, time.node());
      const auto [depth, starts] = FindTask(time);
      if (starts.empty()) sums.AddTime(key, time.seconds());
      double all_s = 0;
      for (const auto& [seconds, start] : starts) all_s += seconds;
      for (const auto& [seconds, start] : starts) {
        key.node = start;
        for (size_t i = depth; i < nodes.size(); ++i) key.node = graft(key.node, nodes[i]);
        sums.AddTime(key, time.seconds() * seconds / all_s);
      }
    }
    *grown.mutable_times() = sums.TakeTimes();
  }

 private:
  using Starts = std::vector<std::pair<double, uint32_t>>;

  std::string_view PoolOf(const v1::StackTime& time) const {
    const auto& [process, thread] = threads_[time.thread()];
    auto found = pools_.find({process->host(), process->pid(), thread->tid()});
    // The first release gave runtimes no host.
    if (found == pools_.end()) found = pools_.find({"", process->pid(), thread->tid()});
    return found == pools_.end() ? std::string_view() : found->second;
  }

  // A task is any function that a pool's library calls.
  void NoteTasks(const v1::StackTime& time) {
    const Frames frames = FramesWithInlined(stacks_, time.node());
    const std::vector<uint32_t> nodes = NodesOf(stacks_, time.node());
    for (size_t i = 1; i < frames.size(); ++i) {
      if (libraries_.contains(frames[i - 1]->library()) &&
          KindOf(*frames[i]) == FrameKind::kNative && time.seconds() > 0)
        tasks_[{threads_[time.thread()].process, KeyOf(*frames[i])}][nodes[i - 1]] +=
            time.seconds();
    }
  }

  // Returns the depth of the task in a worker's stack, and the largest of the stacks that called
  // it.
  std::pair<size_t, Starts> FindTask(const v1::StackTime& time) const {
    constexpr size_t kMostStarts = 16;
    const std::string_view pool = PoolOf(time);
    const Frames frames = pool.empty() ? Frames() : FramesWithInlined(stacks_, time.node());
    // We prefer the program's own task. Only a library such as a BLAS has tasks of its own.
    for (const bool in_pool : {false, true}) {
      for (size_t i = 1; i < frames.size(); ++i) {
        if (frames[i - 1]->library() != pool || (frames[i]->library() == pool) != in_pool ||
            !IsOwnNative(*frames[i]))
          continue;
        const auto found = tasks_.find({threads_[time.thread()].process, KeyOf(*frames[i])});
        if (found == tasks_.end() || (in_pool && StateOf(time) != State::kWork)) continue;
        Starts starts;
        for (const auto& [node, seconds] : found->second) starts.emplace_back(seconds, node);
        std::ranges::sort(starts, std::greater());
        starts.resize(std::min(kMostStarts, starts.size()));
        return {i, starts};
      }
    }
    return {};
  }

  const v1::Stacks& stacks_;
  const std::vector<ThreadOf> threads_;
  // By host, pid and tid.
  std::map<std::tuple<std::string_view, uint32_t, uint32_t>, std::string_view> pools_;
  std::set<std::string_view> libraries_;
  // For each task, the leaders' seconds in it by the node that called it.
  std::map<std::pair<const v1::Process*, FunctionKey>, std::map<uint32_t, double>> tasks_;
};

}  // namespace

absl::Status KeepOnlyPath(v1::Profile& profile) {
  if (profile.stacks().path().empty())
    return absl::FailedPreconditionError(
        "this profile has no path, as an earlier release made it. Record the job again");
  v1::Stacks& stacks = *profile.mutable_stacks();
  *stacks.mutable_times() = stacks.path();
  for (v1::PhaseDetail& phase : *stacks.mutable_phases())
    *phase.mutable_sums()->mutable_stacks()->mutable_times() = phase.sums().stacks().path();
  return absl::OkStatus();
}

void PutWorkersUnderRegions(v1::Profile& profile) {
  v1::Stacks grown;
  *grown.mutable_node_callers() = profile.stacks().node_callers();
  *grown.mutable_node_frames() = profile.stacks().node_frames();
  Regions(profile).Write(grown);
  v1::Stacks& stacks = *profile.mutable_stacks();
  stacks.mutable_node_callers()->Swap(grown.mutable_node_callers());
  stacks.mutable_node_frames()->Swap(grown.mutable_node_frames());
  stacks.mutable_times()->Swap(grown.mutable_times());
}

}  // namespace spind
