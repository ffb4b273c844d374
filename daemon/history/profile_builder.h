#pragma once

#include "daemon/history/slice.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// The profile of all that is in `slice`. `root` is the target, or null for a whole node, which gets
// no stacks.
v1::Profile BuildProfile(const Slice& slice, const Process* root);

v1::Lost ToMessage(const Losses& losses);

}  // namespace spind
