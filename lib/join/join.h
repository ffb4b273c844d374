// Pure functions that join several answers into one.
#pragma once

#include <tuple>
#include <vector>

#include "lib/base/status.h"
#include "spind/v1/queries.pb.h"

namespace spind {

// Joins one job's parts on one node, given oldest first. A thread that lives through several parts
// becomes one thread.
v1::Profile JoinParts(std::vector<v1::Profile> parts);

// Joins several nodes' answers about one target. `nodes` lists every node that was asked.
// `profiles` has one entry for each node that has no error, and must not be empty.
v1::Profile JoinNodes(std::vector<v1::Node> nodes, std::vector<v1::Profile> profiles);

// What makes two jobs the same.
using JobKey = std::tuple<std::string, std::string, uint32_t>;
inline JobKey KeyOf(const v1::Job& job) { return {job.scheduler(), job.cgroup_id(), job.uid()}; }

v1::JobSummary Summarise(const v1::Profile& profile);

// Joins the summaries of each job into one, and sorts the jobs by spin. The summaries of one node's
// parts must come oldest first.
void JoinSummaries(v1::JobList& list);

// Adds up findings. With `at_the_same_time`, as on several nodes, CPU time adds up but wall time is
// that of the worst.
using Findings = google::protobuf::RepeatedPtrField<v1::Finding>;
void AddFindings(Findings& sum, const Findings& more, bool at_the_same_time);

}  // namespace spind
