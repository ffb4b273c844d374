// Jobs, and what became of their allocations.
#pragma once

#include "client/views/sections.h"
#include "spind/v1/queries.pb.h"

namespace spinctl {

struct JobsOptions {
  std::string by;  // empty for one row a job
  double since_s = 0;
  bool all = false;
};
std::string JobsView(const spind::v1::JobList& list, const JobsOptions& options,
                     const Screen& screen);

// "4 CPUs for 100 s, or 0.11 core-hours; 75% could be won back". Empty if it is unknown.
std::string AllocationText(const spind::v1::Allocation& allocation);

// Empty unless several of the job's steps matter.
std::string StepTable(const Profile& profile, int max_rows, const Screen& screen);

}  // namespace spinctl
