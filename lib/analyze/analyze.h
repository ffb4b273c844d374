// What can be read from a profile's sums and stacks. These are pure functions: they need no kernel.
#pragma once

#include "lib/base/status.h"
#include "spind/v1/profile.pb.h"

namespace spind {

void AddFunctions(v1::Profile& profile);
void AddWaits(v1::Profile& profile);
void AddPools(v1::Profile& profile);
void AddWorkers(v1::Profile& profile);  // to the runtimes
void AddMainThread(v1::Profile& profile);
void AddPrograms(v1::Profile& profile);  // and usage

inline void Analyze(v1::Profile& profile) {
  AddFunctions(profile);
  AddWaits(profile);
  AddPools(profile);
  AddWorkers(profile);
  AddMainThread(profile);
  AddPrograms(profile);
}

// The profile of the phases that are mostly between two times, not yet analysed.
absl::StatusOr<v1::Profile> CutToInterval(const v1::Profile& whole, double from_s, double to_s);

}  // namespace spind
