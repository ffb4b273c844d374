// One answer from several. These are pure functions.
#pragma once

#include <tuple>
#include <vector>

#include "lib/base/status.h"
#include "spind/v1/queries.pb.h"

namespace spind {

// One job's parts on one node, oldest first. A thread that lives through several is one thread.
v1::Profile JoinParts(std::vector<v1::Profile> parts);

// What nodes said about one target. `nodes` has all that were asked, and `profiles` one for each of
// them that has no error, of which there must be one.
v1::Profile JoinNodes(std::vector<v1::Node> nodes, std::vector<v1::Profile> profiles);

// What makes two jobs the same.
using JobKey = std::tuple<std::string, std::string, uint32_t>;
inline JobKey KeyOf(const v1::Job& job) { return {job.scheduler(), job.cgroup_id(), job.uid()}; }

v1::JobSummary Summarise(const v1::Profile& profile);

// Each job once, by spin. The summaries of one node's parts must come oldest first.
void JoinSummaries(v1::JobList& list);

// The same finding on several nodes wastes the CPU of all, and costs the wall time of the worst.
using Findings = google::protobuf::RepeatedPtrField<v1::Finding>;
void AddFindings(Findings& sum, const Findings& more, bool at_the_same_time);

}  // namespace spind
