// Pure functions that join several answers into one.
#pragma once

#include <optional>
#include <vector>

#include "lib/base/status.h"
#include "spind/v1/queries.pb.h"

namespace spind {

// Joins one job's parts on one node, given oldest first. A thread that lives through several parts
// becomes one thread.
v1::Profile JoinParts(std::vector<v1::Profile> parts);

// How far the windows of several profiles are known to be the same.
enum class Alignment {
  kAskedAtOnce,  // the windows of a running job end together
  kUnknown,
  kAligned,  // their clocks have been set right
};

// Joins several nodes' answers about one target. `nodes` lists every node that was asked.
// `profiles` has one entry for each node that has no error, and must not be empty. A node may come
// more than once, with different processes.
v1::Profile JoinNodes(std::vector<v1::Node> nodes, std::vector<v1::Profile> profiles,
                      Alignment alignment);

// Joins saved profiles of one run, as `mpirun spinctl run` makes them. `names` are for errors.
absl::StatusOr<v1::Profile> JoinFiles(const std::vector<std::string>& names,
                                      std::vector<v1::Profile> profiles);

// Narrows a profile, joined or not, to the phases between two times, and diagnoses it again.
absl::StatusOr<v1::Profile> Narrow(const v1::Profile& whole, double from_s, double to_s);

// Leaves of a node's answer what JoinNodes needs for a report. See GetProfileRequest.condense_to.
void Condense(v1::Profile& profile, uint32_t most_processes);

// The profile of one step of an analysed job on one node. Nothing if it has no such step.
std::optional<v1::Profile> KeepStep(const v1::Profile& whole, std::string_view step);

// Adds up findings. With `at_the_same_time`, as on several nodes, CPU time adds up but wall time is
// that of the worst.
using Findings = google::protobuf::RepeatedPtrField<v1::Finding>;
void AddFindings(Findings& sum, const Findings& more, bool at_the_same_time);

}  // namespace spind
