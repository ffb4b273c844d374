// What a profile says about its scheduler's job.
#pragma once

#include "lib/catalog/schedulers.h"
#include "spind/v1/profile.pb.h"

namespace spind {

inline constexpr std::string_view kIdleCpus = "idle-cpus";

inline JobNames NamesOf(const v1::Job& job) {
  return {job.id(), job.cgroup_id(), job.array_id(), job.array_task()};
}

// The id that the scheduler's own commands print, which for a task of a Slurm array is "81234_2".
std::string QueueIdOf(const v1::Job& job);

// "81240 (task 81234_2)", or "81234, step 0".
std::string JobTitle(const v1::Job& job);

// The CPUs that a job has on one node, or that a step of it may use there.
uint32_t CpusGiven(const v1::Profile& profile);

}  // namespace spind
