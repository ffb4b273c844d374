#include "lib/diagnose/diagnose.h"

#include <set>

#include "lib/diagnose/findings.h"
#include "lib/profile/verdict.h"

namespace spind {
namespace {

void DropSettingsInForce(const v1::Profile& profile, v1::Finding& finding) {
  const auto in_force = [&](const std::string& name, const std::string& value) {
    bool seen = false;
    for (const v1::Process& process : profile.processes()) {
      if (!process.settings_known() || process.launcher()) continue;
      const auto found = process.settings().find(name);
      if (found == process.settings().end() || found->second != value) return false;
      seen = true;
    }
    return seen;
  };
  auto& env = *finding.mutable_env();
  for (auto at = env.begin(); at != env.end();)
    at = in_force(at->first, at->second) ? env.erase(at) : std::next(at);
}

void MarkExplainedRanks(Diagnosis& diagnosis, v1::Profile& profile) {
  if (!profile.has_mpi()) return;
  std::set<uint32_t> explained;
  for (const Team* team : diagnosis.TeamsWhere(&Team::IsMpi)) {
    if (team->sync_s < team->runtime->sync_spin_s() / 2) explained.insert(team->process->pid());
  }
  for (v1::RankDetail& rank : *profile.mutable_mpi()->mutable_detail()->mutable_ranks())
    rank.set_explained(explained.contains(rank.pid()));
}

// Of the runtimes that obey a finding's settings, names the one that spins most.
void NameLibrary(const v1::Profile& profile, v1::Finding& finding) {
  double most_s = -1;
  for (const v1::Runtime& runtime : profile.runtimes()) {
    const double spin_s = runtime.idle_spin_s() + runtime.sync_spin_s();
    const auto obeyed = [&](const auto& setting) {
      return Obeys(RuntimeOf(RuntimeNamed(runtime.name())), setting.first);
    };
    if (spin_s <= most_s || std::none_of(finding.env().begin(), finding.env().end(), obeyed))
      continue;
    most_s = spin_s;
    finding.set_library(runtime.library());
  }
}

// This is the one finding that needs no samples.
void FindOnlyIdleCpus(v1::Profile& profile) {
  Diagnosis diagnosis(profile);
  FindIdleCpus(diagnosis);
  for (const v1::Finding& finding : diagnosis.findings()) {
    *profile.add_findings() = finding;
    profile.set_diagnosed(true);
  }
}

void FindWaste(v1::Profile& profile) {
  constexpr uint64_t kSamplesForADiagnosis = 10;
  if (profile.wall_s() <= 0) return;
  if (profile.sampling().samples() < kSamplesForADiagnosis || CpuSeconds(profile.time()) <= 0)
    return FindOnlyIdleCpus(profile);
  Diagnosis diagnosis(profile);
  // The order runs from causes to symptoms. Later findings do not see the spin, or the parts of the
  // path, that an earlier one has explained.
  for (const auto find : {FindMemoryLimit, FindCpuQuota, FindAffinity, FindOversubscribed})
    find(diagnosis);
  MarkExplainedRanks(diagnosis, profile);
  for (const auto find :
       {FindMpiFaults, FindNeighbour, FindOverheads, FindSlowIo, FindTinyCalls, FindGil,
        FindLockContention, FindTinyTasks, FindUnevenTeams, FindStarved, FindDuplicatePools,
        FindIdleSpin, FindSyncSpin, FindSlowBlas, FindPageFaults, FindIdleCpus}) {
    find(diagnosis);
  }
  std::vector<v1::Finding> findings = diagnosis.TakeFindings();
  for (v1::Finding& finding : findings) {
    DropSettingsInForce(profile, finding);
    NameLibrary(profile, finding);
  }
  std::erase_if(findings,
                [](const auto& one) { return one.env().empty() && one.change().empty(); });
  // A second that is lost on a CPU is in both costs, and counts once.
  const auto cost = [&](const v1::Finding& finding) {
    if (finding.id() == kIdleCpus) return kRankOfIdleCpus;
    return std::max(0.0, finding.cpu_s() - finding.wall_s()) / diagnosis.cpu_s() +
           finding.wall_s() / profile.wall_s();
  };
  std::stable_sort(findings.begin(), findings.end(),
                   [&](const auto& a, const auto& b) { return cost(a) > cost(b); });
  profile.mutable_findings()->Add(findings.begin(), findings.end());
  profile.set_diagnosed(true);
}

}  // namespace

// Waste in a job that hangs is mostly a symptom of the hang, and advice about it would mislead.
void Diagnose(v1::Profile& profile) {
  std::optional<v1::Finding> stuck = FindStuck(profile);
  if (stuck) {
    *profile.add_findings() = *stuck;
    profile.set_diagnosed(true);
  }
  if (!stuck || stuck->wall_s() < profile.wall_s() / 20) FindWaste(profile);
  AddVerdict(profile);
}

}  // namespace spind
