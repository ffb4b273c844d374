#pragma once

#include "daemon/history/timeline.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// The profile of all that is in `slice`. `root` is the target, or null for a whole node, which gets
// no stacks. `phases` and `crowding` are those of the timeline that `slice` is the whole of.
v1::Profile BuildProfile(const Slice& slice, const Process* root,
                         const std::vector<Slice>& phases = {},
                         const std::map<std::string, Crowding>& crowding = {});

// Null if it has none.
const Process* BusiestProcess(const Slice& slice);

v1::Lost ToMessage(const Losses& losses);
v1::Job ToMessage(const BatchJob& job, bool running);
std::string HostName();

}  // namespace spind
