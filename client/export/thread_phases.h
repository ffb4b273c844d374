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

}  // namespace spinctl
