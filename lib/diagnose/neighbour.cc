#include "lib/diagnose/findings.h"
#include "lib/profile/verdict.h"

namespace spind {

void FindNeighbour(Diagnosis& diagnosis) {
  constexpr double kShare = 0.15;
  const v1::Profile& profile = diagnosis.profile();
  const double others_s = profile.cpus().others_s() - profile.daemon_cpu_s();
  Legs legs = diagnosis.OpenLegs();
  std::erase_if(legs, [](const Leg* leg) {
    return StateOf(leg->time) != State::kRunqueue || leg->whose.thread->throttled_periods() > 0;
  });
  double queued_s = 0;
  for (const Leg* leg : legs) {
    const v1::Thread& thread = *leg->whose.thread;
    if (thread.time().runqueue_s() > 0)
      queued_s += leg->time.seconds() * QueuedSeconds(thread) / thread.time().runqueue_s();
  }
  // A job that has more busy threads than CPUs queues anyway. It can gain only the others' share.
  double ready_s = 0;
  for (const auto& [process, thread] : diagnosis.threads())
    ready_s += thread == nullptr ? 0 : thread->time().work_s() + QueuedSeconds(*thread);
  const double busy_cpus = std::clamp(ready_s / profile.wall_s(), 1.0,
                                      std::max(1.0, static_cast<double>(profile.cpus_allowed())));
  const double lost_s = std::min(queued_s, others_s / busy_cpus);
  if (!diagnosis.HoldsUp(lost_s, kShare)) return;
  double spin_s = 0;
  for (Team* team : diagnosis.TeamsWhere([](const Team& one) { return one.sync_s > 0; }))
    spin_s += team->Claim(std::min(team->sync_s, team->SpinFromPreemption()));
  v1::Finding& finding = diagnosis.Add(std::string(kNeighbour), "launcher", spin_s, lost_s);
  finding.set_subject("Sharing CPUs with other programs");
  finding.set_evidence(fmt::format("They used {} of the job's {}, and it waited {} for one.",
                                   Percent(others_s, profile.wall_s() * profile.cpus_allowed()),
                                   Plural(profile.cpus_allowed(), "CPU"), Duration(queued_s)));
  finding.set_change(
      "Give the job CPUs of its own, as with `taskset -c` or `srun --exclusive`, or run it later.");
  Explain(legs);
}

}  // namespace spind
