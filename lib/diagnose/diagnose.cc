#include "lib/diagnose/diagnose.h"

#include "lib/diagnose/findings.h"
#include "lib/profile/verdict.h"

namespace spind {
namespace {

void FindWaste(v1::Profile& profile) {
  constexpr uint64_t kSamplesForADiagnosis = 10;
  if (profile.sampling().samples() < kSamplesForADiagnosis || CpuSeconds(profile.time()) <= 0 ||
      profile.wall_s() <= 0)
    return;
  Diagnosis diagnosis(profile);
  // The order runs from causes to symptoms. Later findings do not see spin that an earlier one has
  // explained.
  for (const auto find :
       {FindCpuQuota, FindAffinity, FindOversubscribed, FindTinyCalls, FindMpiImbalance,
        FindDuplicatePools, FindIdleSpin, FindSyncSpin, FindSlowBlas, FindPageFaults, FindGil}) {
    find(diagnosis);
  }
  std::vector<v1::Finding> findings = diagnosis.TakeFindings();
  const auto cost = [&](const v1::Finding& finding) {
    return finding.cpu_s() / diagnosis.cpu_s() + finding.wall_s() / profile.wall_s();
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
