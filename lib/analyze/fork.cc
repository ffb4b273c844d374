#include "lib/analyze/analyze.h"
#include "lib/profile/landmarks.h"

namespace spind {

void AddFork(v1::Profile& profile) {
  constexpr double kTrunk = 0.8;
  constexpr double kBranch = 0.05;
  profile.clear_fork();
  const v1::Process* main = MainProcess(profile);
  if (main == nullptr) return;
  const std::vector<ThreadOf> threads = NumberThreads(profile);
  std::vector<std::pair<Frames, double>> stacks;
  double all_s = 0;
  for (const v1::StackTime& time : profile.stacks().times()) {
    const ThreadOf& whose = threads[time.thread()];
    const bool is_peer =
        main->has_rank() && whose.process->has_rank() && whose.process->comm() == main->comm();
    if (!IsMain(whose) || (whose.process != main && !is_peer)) continue;
    const Frames frames = FramesOf(profile.stacks(), time.node());
    Frames& own = stacks.emplace_back(OwnCallers(frames), time.seconds()).first;
    if (const v1::Frame* call = MpiCall(frames)) own.push_back(call);
    all_s += time.seconds();
  }
  v1::Fork fork;
  fork.set_seconds(all_s);
  double trunk_s = all_s;
  for (size_t depth = 0;; ++depth) {
    std::map<FunctionKey, Tally> callees;
    for (const auto& [frames, seconds] : stacks) {
      if (depth < frames.size()) callees[KeyOf(*frames[depth])].Add(frames[depth], seconds);
    }
    const auto largest =
        std::ranges::max_element(callees, {}, [](const auto& one) { return one.second.seconds(); });
    if (largest == callees.end()) return;
    if (largest->second.seconds() < kTrunk * trunk_s) {
      for (const auto& [key, lines] : callees) {
        if (lines.seconds() < kBranch * all_s) continue;
        v1::Caller& branch = *fork.add_branches();
        *branch.mutable_frame() = *lines.Heaviest();
        branch.set_seconds(lines.seconds());
      }
      if (fork.branches_size() > 1) break;
      if (fork.branches().empty()) return;
      fork.clear_branches();
    }
    trunk_s = largest->second.seconds();
    *fork.mutable_frame() = *largest->second.Heaviest();
    std::erase_if(stacks, [&](const auto& one) {
      return depth >= one.first.size() || KeyOf(*one.first[depth]) != largest->first;
    });
  }
  KeepLargest(*fork.mutable_branches(), fork.branches_size());
  *profile.mutable_fork() = std::move(fork);
}

}  // namespace spind
