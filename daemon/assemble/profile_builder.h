#pragma once

#include "daemon/history/timeline.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// Builds the profile of everything in `slice`. `root` is the target, or null for a whole node,
// which gets no stacks. If `slice` is the sum of a timeline, pass that timeline's `phases` and
// `crowding`.
v1::Profile BuildProfile(const Slice& slice, const Process* root,
                         const std::vector<Slice>& phases = {},
                         const std::map<std::string, Crowding>& crowding = {});

// Returns the process that used most CPU time, or null if there is none. Stand-ins do not count.
const Process* BusiestProcess(const Slice& slice);

v1::Lost ToMessage(const Losses& losses);
v1::Job ToMessage(const BatchJob& job, bool running);
std::string HostName();

}  // namespace spind
