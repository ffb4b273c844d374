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
