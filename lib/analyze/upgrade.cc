#include "lib/analyze/analyze.h"
#include "lib/profile/verdict.h"

namespace spind {

void BringUpToDate(v1::Profile& profile) {
  if (!profile.has_usage()) AddPrograms(profile);
  if (profile.libraries().empty()) AddLibraries(profile);
  if (profile.steps().empty()) AddSteps(profile);
  if (profile.has_cpus()) return;
  MarkRoles(profile);
  AddCpus(profile);
  AddFork(profile);
  AddMpi(profile);
  AddVerdict(profile);
}

}  // namespace spind
