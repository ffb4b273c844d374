#pragma once

#include "lib/base/status.h"
#include "spind/v1/queries.pb.h"

namespace spinctl {

// Lists jobs as the daemons would, from the metrics that a Prometheus server has kept of them.
// `request.since_s` must be set.
absl::StatusOr<spind::v1::JobList> ListJobsInPrometheus(const std::string& url,
                                                        const spind::v1::ListJobsRequest& request);

}  // namespace spinctl
