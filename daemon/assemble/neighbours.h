// Adds to the `neighbour` finding the names of the programs that took the job's CPUs.
#pragma once

#include "daemon/model/selection.h"
#include "daemon/model/slice.h"
#include "spind/v1/profile.pb.h"

namespace spind {

bool HasNeighbours(const v1::Profile& profile);

// `node` must hold only the processes that the viewer may see.
void NameNeighbours(const Slice& node, const Target& target, v1::Profile& profile);

}  // namespace spind
