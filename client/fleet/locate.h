// Finds the daemons that know about jobs, when the user has not named them.
#pragma once

#include "client/connection/route.h"
#include "spind/v1/queries.pb.h"

namespace spinctl {

struct Located {
  Route route;
  spind::v1::Target target;
  std::string note;  // why some of the job's nodes cannot be asked
};

// Leaves the route as it is unless the target is a job, and there are no hosts.
absl::StatusOr<Located> Locate(const Route& route, const spind::v1::Target& target);

absl::StatusOr<spind::v1::JobList> ListJobsAt(const Route& route,
                                              const spind::v1::ListJobsRequest& request);

// Asks the route's hosts, or else all of Slurm's nodes, or else this node.
absl::StatusOr<spind::v1::JobList> ListJobsOfCluster(const Route& route,
                                                     const spind::v1::ListJobsRequest& request);

// The id of the same user's last finished job of the same name before this one.
absl::StatusOr<std::string> FindPrevious(const Route& route, const spind::v1::Profile& job);

// Adds to the profile of a whole job what became of its allocation.
void AddAllocation(const Located& job, spind::v1::Profile& profile);

}  // namespace spinctl
