// Works out `Profile.mpi`. docs/mpi.md has the method.
#pragma once

#include <vector>

#include "spind/v1/profile.pb.h"

namespace spind {

// For one node's profile, with its stacks and its runtimes' workers.
void AddMpi(v1::Profile& profile);

// Sums each rank's time by place. This is all that the rest needs to know about a node.
void DescribeRanks(const v1::Profile& profile, v1::MpiDetail& detail);

// Adds the places and ranks of several nodes to `sum`, and leaves those nodes without them.
void JoinRanks(const std::vector<v1::MpiDetail*>& nodes, v1::MpiDetail& sum);

// Whether no rank can be missing. If the launcher did not say how many there are, we believe that
// only of a profile that joins nodes or files, all of which answered.
bool HasAllRanks(const v1::Profile& profile);

// Fills in every field from `mpi.detail`.
void Measure(v1::Mpi& mpi);

}  // namespace spind
