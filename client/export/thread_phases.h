#pragma once

#include <array>

#include "client/views/sections.h"

namespace spinctl {

// The part of a phase that a thread lived in.
struct ThreadPhase {
  double start_s;
  double end_s;
  std::array<double, 4> seconds;
};

// Returns each thread's phases, indexed by its number. If the profile has no phases, a thread's
// whole life is one phase.
inline std::vector<std::vector<ThreadPhase>> PhasesOfThreads(const spind::v1::Profile& profile) {
  const std::vector<spind::ThreadOf> threads = spind::NumberThreads(profile);
  std::vector<std::vector<ThreadPhase>> phases(threads.size());
  const auto add = [&](size_t number, double start_s, double end_s, const spind::v1::Ledger& time) {
    const spind::v1::Thread& thread = *threads[number].thread;
    const ThreadPhase phase{
        std::max(start_s, thread.start_s()),
        std::min(end_s, std::max(thread.end_s(),
                                 thread.tid() == 0 ? 0 : thread.start_s() + thread.lifetime_s())),
        ByState(time)};
    if (phase.end_s > phase.start_s) phases[number].push_back(phase);
  };
  for (int i = 0; i < profile.stacks().phases_size(); ++i) {
    const spind::v1::PhaseDetail& detail = profile.stacks().phases(i);
    const std::vector<spind::ThreadOf> sums = spind::NumberThreads(detail.sums());
    for (int j = 0; j < detail.threads_size(); ++j)
      add(detail.threads(j), profile.phases(i).start_s(), profile.phases(i).end_s(),
          sums[j + 1].thread->time());
  }
  for (size_t number = 1; profile.stacks().phases().empty() && number < threads.size(); ++number)
    add(number, 0, profile.wall_s(), threads[number].thread->time());
  return phases;
}

// Like PhasesOfThreads, but with only each thread's time on the path.
inline std::vector<std::vector<ThreadPhase>> PhasesOnPath(const spind::v1::Profile& profile) {
  std::vector<std::vector<ThreadPhase>> phases(spind::NumberThreads(profile).size());
  const auto add = [&](const spind::v1::Stacks& stacks, double start_s, double end_s) {
    for (const spind::v1::StackTime& time : stacks.path()) {
      std::vector<ThreadPhase>& own = phases[time.thread()];
      if (own.empty() || own.back().start_s != start_s) own.push_back({start_s, end_s});
      if (const auto state = static_cast<size_t>(StateOf(time)); state < kStates.size())
        own.back().seconds[state] += time.seconds();
    }
  };
  for (int i = 0; i < profile.stacks().phases_size(); ++i)
    add(profile.stacks().phases(i).sums().stacks(), profile.phases(i).start_s(),
        profile.phases(i).end_s());
  if (profile.phases().empty()) add(profile.stacks(), 0, profile.wall_s());
  return phases;
}

}  // namespace spinctl
