#include "lib/join/job_path.h"
#include "lib/profile/stacks.h"
#include "lib/profile/sums.h"

namespace spind {
namespace {

v1::Ledger Times(const v1::Ledger& time, double factor) {
  v1::Ledger part;
  part.set_work_s(factor * time.work_s());
  part.set_spin_s(factor * time.spin_s());
  part.set_runqueue_s(factor * time.runqueue_s());
  part.set_blocked_s(factor * time.blocked_s());
  return part;
}

}  // namespace

void JoinPhases(const std::vector<v1::Profile>& members,
                const std::vector<Combiner::Numbers>& numbers, size_t chief, const JobPath& path,
                v1::Profile& sum) {
  const auto shift_of = [&](size_t member) {
    return members[member].start_unix_s() - sum.start_unix_s();
  };
  const v1::Profile& own = members[chief];
  for (int i = 0; i < own.phases_size(); ++i) {
    v1::Phase& phase = *sum.add_phases();
    phase.set_program(own.phases(i).program());
    phase.set_start_s(i == 0 ? 0 : own.phases(i).start_s() + shift_of(chief));
    phase.set_end_s(i + 1 == own.phases_size() ? sum.wall_s()
                                               : own.phases(i).end_s() + shift_of(chief));

    // A member's phase is shared among those that it overlaps.
    std::map<uint32_t, v1::Ledger> threads;
    for (size_t member = 0; member < members.size(); ++member) {
      for (int j = 0; j < members[member].phases_size(); ++j) {
        const double start_s = members[member].phases(j).start_s() + shift_of(member);
        const double end_s = members[member].phases(j).end_s() + shift_of(member);
        const double overlap_s =
            std::min(end_s, phase.end_s()) - std::max(start_s, phase.start_s());
        if (overlap_s <= 1e-9) continue;
        const v1::PhaseDetail& detail = members[member].stacks().phases(j);
        const std::vector<ThreadOf> sums = NumberThreads(detail.sums());
        for (int k = 0; k < detail.threads_size(); ++k)
          Add(threads[numbers[member].threads[detail.threads(k)]],
              Times(sums[k + 1].thread->time(), overlap_s / (end_s - start_s)));
      }
    }
    v1::PhaseDetail& detail = *sum.mutable_stacks()->add_phases();
    v1::Process& all = *detail.mutable_sums()->add_processes();
    for (const auto& [number, time] : threads) {
      detail.add_threads(number);
      *all.add_threads()->mutable_time() = time;
      Add(*phase.mutable_time(), time);
    }
    JobPath::Times& times = *detail.mutable_sums()->mutable_stacks()->mutable_path();
    times = path.From(own.stacks().phases(i).sums().stacks().path());
    FillPath(times, phase.end_s() - phase.start_s());
  }
}

}  // namespace spind
