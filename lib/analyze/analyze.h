// Pure functions that derive more fields from a profile's sums and stacks. They need no kernel.
#pragma once

#include "lib/base/status.h"
#include "lib/mpi/mpi.h"
#include "lib/profile/roles.h"

namespace spind {

void MarkAmbiguousNames(v1::Profile& profile);
void AddCpus(v1::Profile& profile);
void AddPath(v1::Profile& profile);
void AddFork(v1::Profile& profile);
void AddFunctions(v1::Profile& profile);
void AddLibraries(v1::Profile& profile);  // keeps the packages that the profile names
void AddWaits(v1::Profile& profile);
void AddPools(v1::Profile& profile);
void AddWorkers(v1::Profile& profile);  // adds each runtime's workers
void AddMainThread(v1::Profile& profile);
void AddPrograms(v1::Profile& profile);  // also fills in `usage`
void AddSteps(v1::Profile& profile);

inline void Analyze(v1::Profile& profile) {
  MarkRoles(profile);
  MarkAmbiguousNames(profile);
  AddCpus(profile);
  AddPath(profile);
  AddFork(profile);
  AddFunctions(profile);
  AddLibraries(profile);
  AddWaits(profile);
  AddPools(profile);
  AddWorkers(profile);
  AddMainThread(profile);
  AddPrograms(profile);
  AddSteps(profile);
  AddMpi(profile);
}

// Adds to a profile from an earlier release what can be derived from it.
void BringUpToDate(v1::Profile& profile);

// Narrows a profile to the phases that lie mostly between two times. The result is not analysed.
absl::StatusOr<v1::Profile> CutToInterval(const v1::Profile& whole, double from_s, double to_s);

}  // namespace spind
