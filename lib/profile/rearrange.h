// Changes which stacks a profile's `times` hold, so that every view of stacks can show them.
#pragma once

#include "lib/base/status.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// Puts the path's stacks in place of every thread's.
absl::Status KeepOnlyPath(v1::Profile& profile);

// Moves each stack of a pool's workers under the stacks that started its work. Those are the stacks
// in which the leader ran the same task, and they share the worker's time as they do the leader's.
void PutWorkersUnderRegions(v1::Profile& profile);

}  // namespace spind
