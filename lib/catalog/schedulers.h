// How batch schedulers name their jobs and the cgroups of their jobs.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/status.h"

namespace re2 {
class RE2;
}

namespace spind {

struct JobPlace {
  std::string scheduler;  // empty for no job
  std::string cgroup_id;
  std::string id;  // empty where the cgroup does not say
  std::string step;
  std::optional<uid_t> owner;
  std::string unmatched;  // for no job: a cgroup that looks like a job's
};

// The layouts that we know, and those that a site has added. Copies are cheap, and any thread may
// use one.
class CgroupLayouts {
 public:
  CgroupLayouts();

  // `pattern` must have a group named job, and may have others named step and uid.
  absl::Status Add(const std::string& scheduler, const std::string& pattern);

  // Finds the job in the text of /proc/PID/cgroup. Patterns must match from the root, since a user
  // may make cgroups of any name further down.
  JobPlace FindJob(std::string_view cgroups) const;

 private:
  JobPlace Match(const std::string& path) const;

  std::vector<std::pair<std::string, std::shared_ptr<const re2::RE2>>> layouts_;
};

// The job's number in the title of a slurmstepd, or nothing.
std::string JobOfStepDaemon(std::string_view title);

// The names that a job goes by.
struct JobNames {
  std::string_view id;
  std::string_view cgroup_id;
  std::string_view array_id;
  std::string_view array_task;
};

// Whether `typed` names this job. It may have a step after the id, lack the server's name, or name
// a task of an array or the whole of one.
bool NamesJob(std::string_view typed, const JobNames& job);

// The array and the task in "81234_2" or "81234[2].server". The task is "*" for a whole array, and
// both are empty for any other id.
std::pair<std::string, std::string> ArrayAndTask(std::string_view id);

}  // namespace spind
