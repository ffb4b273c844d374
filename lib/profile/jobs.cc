#include "lib/profile/jobs.h"

#include <fmt/format.h>

#include "absl/strings/numbers.h"

namespace spind {

std::string QueueIdOf(const v1::Job& job) {
  return job.array_id().empty() || job.scheduler() != "slurm"
             ? job.id()
             : job.array_id() + "_" + job.array_task();
}

std::string JobTitle(const v1::Job& job) {
  return fmt::format("{}{}{}", job.id(),
                     QueueIdOf(job) == job.id() ? "" : " (task " + QueueIdOf(job) + ")",
                     job.step().empty() ? "" : ", step " + job.step());
}

// A scheduler may limit a job by its mask or by a quota, or only tell it a number.
uint32_t CpusGiven(const v1::Profile& profile) {
  const uint32_t of_job = profile.job().node_cpus();
  if (of_job > 0 && profile.job().step().empty()) return of_job;
  uint32_t cpus = std::min(profile.cpus_allowed(), of_job > 0 ? of_job : UINT32_MAX);
  for (const v1::Process& process : profile.processes()) {
    const auto told = process.settings().find("SLURM_CPUS_ON_NODE");
    if (uint32_t count = 0;
        told != process.settings().end() && absl::SimpleAtoi(told->second, &count))
      cpus = std::min(cpus, count);
    for (const v1::Thread& thread : process.threads()) {
      if (thread.quota_cpus() > 0 && thread.quota_cpus() < cpus)
        cpus = static_cast<uint32_t>(thread.quota_cpus());
    }
  }
  return std::max(1U, cpus);
}

}  // namespace spind
