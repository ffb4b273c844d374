#include "daemon/ingest/job_locator.h"

namespace spind {

void JobLocator::Place(Process& process, uint64_t cgroups) {
  constexpr size_t kMaxBacklog = 4096;
  if (pool_.backlog() > kMaxBacklog) return;
  // The process keeps its old job until the answer comes, and also if no answer comes.
  process.placement =
      std::make_shared<Placement>(process.placement ? *process.placement : Placement());
  process.placement->cgroups = cgroups;
  pool_.Run([pid = process.pid] { return ReadJobPlace(pid); },
            [this, placement = process.placement](const std::optional<JobPlace>& place) {
              if (!place) {
                placement->cgroups = 0;
                return;
              }
              placement->job = place->scheduler.empty() ? nullptr : JobAt(*place);
              placement->step = place->step;
            });
}

std::shared_ptr<BatchJob> JobLocator::JobAt(const JobPlace& place) {
  const std::string key = place.scheduler + " " + place.cgroup_id;
  std::shared_ptr<BatchJob> job = jobs_[key].lock();
  if (!job) {
    jobs_[key] = job =
        std::make_shared<BatchJob>(BatchJob{place.scheduler, place.cgroup_id, place.cgroup_id});
    std::erase_if(jobs_, [](const auto& entry) { return entry.second.expired(); });
  }
  if (!place.id.empty()) job->id = place.id;
  if (place.owner && !std::exchange(job->owner_known, true)) job->owner = *place.owner;
  return job;
}

}  // namespace spind
