#include "lib/diagnose/findings.h"
#include "lib/diagnose/timeout.h"

namespace spind {
namespace {

// Whether several pools of one process are in use, and together exceed its CPUs. Each pool then
// spins on the CPUs that another needs.
bool TakeTurns(const Teams& teams) {
  uint32_t threads = 1;
  int used = 0;
  for (const Team* team : teams) {
    if (team->process != teams.front()->process || team->runtime->dispatches() == 0) continue;
    threads += team->runtime->threads() - 1;
    ++used;
  }
  return used > 1 && threads > teams.front()->workers.front()->cpus_allowed();
}

}  // namespace

void FindDuplicatePools(Diagnosis& diagnosis) {
  const auto idles = [](const Team* team) {
    return team->HasPool() && !team->known().idle_timeout.variable.empty();
  };
  const Teams teams = diagnosis.TeamsWhere([&](const Team& team) {
    const Teams& all = diagnosis.TeamsOf(team.process);
    return idles(&team) && std::count_if(all.begin(), all.end(), idles) > 1;
  });
  if (teams.empty()) return;
  const bool crowded = TakeTurns(teams);
  std::map<std::string_view, Teams> by_runtime;
  for (Team* team : teams) by_runtime[team->runtime->name()].push_back(team);
  std::vector<Timeout> timeouts;
  double cpu_s = 0;
  for (const auto& [name, same] : by_runtime) {
    if (const auto timeout = ChooseTimeout(diagnosis, same, crowded))
      cpu_s += timeouts.emplace_back(*timeout).saved_s;
  }
  // If the pools are crowded, their sync spin counts too: it waits for threads that have no CPU.
  double wall_s = WallLostToIdlers(diagnosis, teams);
  if (!diagnosis.Matters(cpu_s, 0)) return;
  if (crowded && teams.front()->main != nullptr) {
    for (const Team* team : teams) cpu_s += team->sync_s;
    wall_s = std::max(wall_s, cpu_s / diagnosis.profile().cpus_allowed() -
                                  teams.front()->main->time().blocked_s());
  }

  std::vector<std::string> pools;
  for (const Team* team : teams) {
    if (team->process != teams.front()->process) continue;
    pools.push_back(
        fmt::format("{}: {} of spin", team->DescribeWorkers(), Duration(team->spin_s())));
  }
  v1::Finding& finding = diagnosis.Add("duplicate-pools", "library", cpu_s, wall_s);
  finding.set_subject(by_runtime.size() == 1
                          ? fmt::format("Loading {} copies of {}", pools.size(), TitlesOf(teams))
                          : fmt::format("Having a pool in each of {}", TitlesOf(teams)));
  finding.set_evidence(fmt::format("{}.", fmt::join(pools, ". ")));
  for (const Timeout& timeout : timeouts)
    (*finding.mutable_env())[timeout.variable] = timeout.value;
  finding.set_change(by_runtime.size() == 1 ? "Or install packages that share one copy."
                                            : "Or install an OpenBLAS that is built on OpenMP.");
  for (Team* team : teams) {
    team->idle_s = 0;
    if (crowded) team->sync_s = 0;
  }
}

}  // namespace spind
