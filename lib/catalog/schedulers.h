// How batch schedulers name the cgroups of their jobs.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace spind {

struct JobPlace {
  std::string scheduler;  // empty for no job
  std::string cgroup_id;
  std::string id;  // empty where the cgroup does not say
  std::string step;
  std::optional<uid_t> owner;
};

// Finds the job in the text of /proc/PID/cgroup. Patterns must match from the root, since a user
// may make cgroups of any name further down.
JobPlace FindJob(std::string_view cgroups);

// The job's number in the title of a slurmstepd, or nothing.
std::string JobOfStepDaemon(std::string_view title);

// Whether `typed` names this job. It may have a step after the id, or lack the server's name.
bool NamesJob(std::string_view typed, std::string_view id, std::string_view cgroup_id);

}  // namespace spind
