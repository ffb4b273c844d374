// What can be read from a profile's stacks. These are pure functions: they need no kernel.
#pragma once

#include "spind/v1/profile.pb.h"

namespace spind {

void AddFunctions(v1::Profile& profile);
void AddWaits(v1::Profile& profile);
void AddPools(v1::Profile& profile);
void AddWorkers(v1::Profile& profile);  // to the runtimes
void AddMainThread(v1::Profile& profile);

inline void Analyze(v1::Profile& profile) {
  AddFunctions(profile);
  AddWaits(profile);
  AddPools(profile);
  AddWorkers(profile);
  AddMainThread(profile);
}

}  // namespace spind
