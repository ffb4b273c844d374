#pragma once

#include <functional>

#include "lib/base/status.h"
#include "spind/v1/queries.pb.h"

namespace spinctl {

// Lists the jobs that ran in the last `since_s`, or all jobs for 0. `list` does the same, but may
// leave out a job's nodes that it left before that time.
absl::StatusOr<spind::v1::JobList> ListWholeJobs(
    double since_s, const std::function<absl::StatusOr<spind::v1::JobList>(double since_s)>& list);

// Fills in `list.groups`. `by` is user, account, name or finding.
void AddGroups(std::string_view by, spind::v1::JobList& list);

}  // namespace spinctl
