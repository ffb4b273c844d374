#pragma once

#include "daemon/model/slice.h"
#include "daemon/model/timed.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// Writes the timed functions into a profile of `slice`, with what its samples add to them.
void AddTimed(const TimedResults& results, const Slice& slice, v1::Profile& profile);

}  // namespace spind
