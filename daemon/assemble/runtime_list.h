#pragma once

#include "daemon/model/slice.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// Adds the runtimes that `process` has loaded, with their settings, spin and dispatches. `message`
// is its part of the profile, and `threads` are its sums.
void AddRuntimes(const Process& process, const v1::Process& message,
                 const std::vector<const ThreadSums*>& threads, v1::Profile& profile);

}  // namespace spind
