#include <cmath>

#include "lib/diagnose/findings.h"

namespace spind {

void FindIdleCpus(Diagnosis& diagnosis) {
  constexpr double kShortestJob = 1;
  // One thread on two CPUs uses a little over half of them, with its helpers.
  constexpr double kMostUsed = 0.55;
  const v1::Profile& profile = diagnosis.profile();
  const bool scheduled =
      profile.has_job() || std::ranges::any_of(profile.processes(), [](const v1::Process& process) {
        return !process.job().empty();
      });
  const bool has_cause = std::ranges::any_of(diagnosis.findings(), [&](const v1::Finding& one) {
    return one.wall_s() > kRankOfIdleCpus * profile.wall_s();
  });
  if (!scheduled || has_cause || profile.wall_s() < kShortestJob) return;
  const double cpus = CpusGiven(profile);
  // A process of a larger job shares the CPUs with the rest of that job.
  const double used = std::max(
      diagnosis.cpu_s() / profile.wall_s(),
      profile.has_job() ? 0 : profile.cpus_allowed() - profile.cpus().idle_s() / profile.wall_s());
  if (cpus < 2 || used > kMostUsed * cpus) return;
  const double enough = std::max(1.0, std::ceil(used - 0.1));
  v1::Finding& finding = diagnosis.Add(std::string(kIdleCpus), "launcher", 0, 0);
  finding.set_cpu_s((cpus - std::max(enough, used)) * profile.wall_s());
  finding.set_subject(fmt::format("Leaving {} of {} CPUs idle", cpus - enough, cpus));
  finding.set_evidence(fmt::format(
      "The scheduler lets the job use them, but it uses {:.1f} on average{}.",
      diagnosis.cpu_s() / profile.wall_s(), PlaceAt(LinesOf(diagnosis.OpenLegs()), finding)));
  finding.set_change(
      fmt::format("Ask for only {} if it now has more, as with `--cpus-per-task`, or start more "
                  "threads or processes.",
                  Plural(static_cast<uint64_t>(enough), "CPU")));
}

}  // namespace spind
