#include "lib/diagnose/findings.h"
#include "lib/diagnose/timeout.h"

namespace spind {

void FindIdleSpin(Diagnosis& diagnosis) {
  std::map<std::string_view, Teams> by_runtime;
  for (Team* team : diagnosis.TeamsWhere([](const Team& one) { return one.idle_s > 0; }))
    by_runtime[team->runtime->name()].push_back(team);
  for (const auto& [name, teams] : by_runtime) {
    const Team& largest = *teams.front();
    const auto timeout = ChooseTimeout(diagnosis, teams, false);
    double saved_s = timeout ? timeout->saved_s : 0;
    // A runtime with no timeout can have other advice, which saves all its idle spin.
    const std::string_view other_cure = largest.known().to_cure_idle_spin;
    if (!other_cure.empty()) {
      for (const Team* team : teams) saved_s += team->idle_s;
    }
    double excused_s = 0;
    for (const Team* team : teams)
      excused_s += std::min(team->idle_s / 2, team->SpinFromPreemption());
    if (!diagnosis.Matters(saved_s - excused_s, 0)) continue;
    v1::Finding& finding =
        diagnosis.Add("idle-spin", "library", saved_s, WallLostToIdlers(diagnosis, teams));
    finding.set_subject(fmt::format("{}'s idle pool", RuntimeTitle(name)));
    finding.set_evidence(fmt::format(
        "{}{} {}{}.{}", largest.DescribeWorkers(), largest.runtime->started_by().empty() ? "" : ",",
        largest.runtime->threads() == 2 ? "spins" : "spin", DescribeGaps(largest, timeout),
        teams.size() > 1
            ? fmt::format(" The same goes for {}.", Plural(teams.size() - 1, "more pool"))
            : ""));
    if (timeout) {
      (*finding.mutable_env())[timeout->variable] = timeout->value;
    } else {
      finding.set_change(std::string(other_cure));
    }
  }
}

}  // namespace spind
