// Answers about jobs, from the engine's open parts and the store's saved ones. These functions read
// files and wait, so only serving threads may call them.
#pragma once

#include "daemon/serve/engine_proxy.h"

namespace spind {

absl::Status CheckJobId(const std::string& id);

absl::StatusOr<v1::Profile> WholeJob(EngineProxy& proxy, const JobStore& store,
                                     const Viewer& viewer, const v1::Target& target,
                                     bool with_stacks);

absl::StatusOr<v1::JobList> ListJobs(EngineProxy& proxy, const JobStore& store,
                                     const Viewer& viewer, const v1::ListJobsRequest& request);

// Every user's jobs that ran in the last `since_s`, as of the last cut. It waits for nothing.
absl::StatusOr<v1::JobList> RecentJobs(EngineProxy& proxy, const JobStore& store, double since_s);

}  // namespace spind
