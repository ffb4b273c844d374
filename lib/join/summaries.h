// Summaries of jobs, measured against their allocations. docs/waste.md has the method.
#pragma once

#include <limits>
#include <tuple>

#include "lib/join/join.h"
#include "lib/profile/jobs.h"

namespace spind {

// What makes two jobs the same.
using JobKey = std::tuple<std::string, std::string, uint32_t>;
inline JobKey KeyOf(const v1::Job& job) { return {job.scheduler(), job.cgroup_id(), job.uid()}; }

// Of one part of a job. Its allocation has only the CPUs and the seconds.
v1::JobSummary Summarise(const v1::Profile& profile);

// Joins the summaries of each job's parts on one node, which must come oldest first. Then works out
// the allocations, and sorts the jobs.
void JoinPartsOfJobs(v1::JobList& list);

// A time in which a node's daemon saw every job.
struct Watched {
  std::string host;
  double since_unix_s;
  double until_unix_s = std::numeric_limits<double>::infinity();
};

// Joins the lists of several nodes, and sorts the jobs. A node of a job that could have listed it,
// and does not, counts as idle. Each list's first `nodes` entry may give another name for its host.
// `also` is for lists that span several runs of a daemon.
v1::JobList JoinNodesOfJobs(std::vector<v1::JobList> lists, const std::vector<Watched>& also = {});

}  // namespace spind
