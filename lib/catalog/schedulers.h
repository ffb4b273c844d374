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

// From the text of /proc/PID/cgroup. Paths count only from the root, since a user may make cgroups
// of any name further down.
JobPlace FindJob(std::string_view cgroups);

// The job's number in the title of a slurmstepd, or nothing.
std::string JobOfStepDaemon(std::string_view title);

// Whether `typed` is this job's id as schedulers print it: also with a step, or without a server.
bool NamesJob(std::string_view typed, std::string_view id, std::string_view cgroup_id);

}  // namespace spind
