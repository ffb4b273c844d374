#include <cmath>

#include "lib/diagnose/findings.h"

namespace spind {

void FindCpuQuota(Diagnosis& diagnosis) {
  Teams teams = diagnosis.TeamsWhere([](const Team& team) {
    return team.main != nullptr && team.main->quota_cpus() > 0 &&
           team.main->throttled_periods() > 0 && !team.IsMpi() && team.runtime->threads() > 1;
  });
  if (teams.empty()) return;
  // A parent that only waits for its workers takes no share of the quota.
  const auto unused = [](const Team* team) {
    return team->runtime->dispatches_known() && team->runtime->dispatches() == 0;
  };
  if (!std::all_of(teams.begin(), teams.end(), unused)) std::erase_if(teams, unused);
  const v1::Thread& main = *teams.front()->main;
  const double quota = main.quota_cpus();
  const uint32_t processes = ProcessesAtOnce(teams);
  const uint32_t threads = processes * teams.front()->runtime->threads();
  if (threads <= std::ceil(quota)) return;
  const double throttled_s = QueuedSeconds(main);
  const double spin_s = SpinOf(teams);
  // Spin uses up quota that work could have had. We blame the quota only if it held the job up.
  const double lost_s = std::min(spin_s / quota, throttled_s + main.time().spin_s());
  if (!diagnosis.Matters(0, throttled_s)) return;
  const bool spins = diagnosis.Matters(spin_s, 0);
  // A pool that neither spins nor works is not what uses up the quota.
  if (!spins && teams.front()->WorkerWork() < main.time().work_s() / 4) return;
  v1::Finding& finding =
      diagnosis.Add("cpu-quota", "launcher", spins ? spin_s : 0, spins ? lost_s : throttled_s);
  finding.set_subject(fmt::format("Running {} threads on a quota of {:g} CPU{}", threads, quota,
                                  quota > 1 ? "s" : ""));
  finding.set_evidence(fmt::format(
      "{} does not size its pool by the cgroup's quota, which ran out in {}. The main thread "
      "waited {} for a CPU.",
      TitlesOf(teams), Plural(main.throttled_periods(), "period"), Duration(throttled_s)));
  if (spins) {
    LimitThreads(teams, std::max(1U, static_cast<uint32_t>(quota) / processes), finding);
  } else {
    finding.set_change(
        fmt::format("Raise the quota to {} CPUs: the threads do real work.", threads));
  }
  Explain(teams);
  Legs legs = diagnosis.OpenLegs();
  std::erase_if(legs, [](const Leg* leg) { return leg->whose.thread->throttled_periods() == 0; });
  Explain(legs);
}

}  // namespace spind
