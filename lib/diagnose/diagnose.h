#pragma once

#include <optional>
#include <vector>

#include "spind/v1/profile.pb.h"

namespace spind {

// Adds the findings to a profile that has its stacks and has been analysed. It needs no kernel.
void Diagnose(v1::Profile& profile);

// The findings about all the ranks of a job need only `profile.mpi`, so a client can look for them
// again once it has joined the nodes.
std::vector<v1::Finding> DiagnoseRanks(const v1::Profile& profile);
bool IsAboutRanks(const v1::Finding& finding);
// For a profile whose `mpi.detail.halts` are those of every node.
std::optional<v1::Finding> FindStuckRanks(const v1::Profile& profile);

}  // namespace spind
