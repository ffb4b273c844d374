#pragma once

#include "lib/mpi/world.h"

namespace spind {

// Says which ranks are late, why, and what to change. These leave out the id and the CPU cost.
v1::Finding DescribeLateRanks(const World& world);
v1::Finding DescribeTurns(const World& world);

// The call site with most of one kind of time, as in "MPI_Send at exchange (halo.c:12)". It also
// becomes the finding's place, if that has none.
std::string LargestSite(const World& world, double MpiTime::*kind, v1::Finding& finding,
                        std::string* routine = nullptr);

}  // namespace spind
