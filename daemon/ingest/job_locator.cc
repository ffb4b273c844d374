#include "daemon/ingest/job_locator.h"

#include "daemon/base/text.h"

namespace spind {
namespace {

void NoteArrayInId(BatchJob& job) {
  if (const auto [array, task] = ArrayAndTask(job.id); !array.empty())
    job.facts.array_id = array, job.facts.array_task = task;
}

}  // namespace

void JobLocator::Place(const std::shared_ptr<Process>& process, uint64_t cgroups) {
  constexpr size_t kMaxBacklog = 4096;
  if (pool_.backlog() > kMaxBacklog) return;
  // The process keeps its old job until the answer comes, and also if no answer comes.
  process->placement =
      std::make_shared<Placement>(process->placement ? *process->placement : Placement());
  process->placement->cgroups = cgroups;
  pool_.Run([pid = process->pid, layouts = layouts_] { return ReadJobPlace(pid, *layouts); },
            [this, process, placement = process->placement,
             read = reads_.insert(Clock::now())](const std::optional<JobPlace>& place) {
              reads_.erase(read);
              if (!place) {
                placement->cgroups = 0;
                return;
              }
              placement->job = place->scheduler.empty() ? nullptr : JobAt(*place);
              placement->step = place->step;
              placement->unmatched = BoundedText(place->unmatched);
              if (process->placement == placement) AskForFacts(*process);
            });
}

// We ask only processes that the scheduler itself started. The batch script is better than the
// other steps, which get their variables from srun. A process that is still root's is worst, since
// its groups are not the owner's.
void JobLocator::AskForFacts(const Process& process) {
  constexpr int kMostReads = 64;
  if (process.job() == nullptr || process.end || (process.parent && process.parent->uid != 0))
    return;
  const std::shared_ptr<BatchJob>& job = process.placement->job;
  const bool is_batch = process.placement->step == "batch";
  const int trust = 1 + (is_batch ? 1 : 0) + (process.uid != 0 ? 2 : 0);
  if (trust <= job->trust_in_facts || (job->owner_known && process.uid != job->owner) ||
      (process.uid == 0 && ++job->reads_as_root > kMostReads))
    return;
  pools_.Of(process.uid)
      .Run([pid = process.pid, uid = process.uid, scheduler = job->scheduler, id = job->id,
            is_batch] { return ReadJobFacts(pid, uid, scheduler, id, is_batch); },
           [this, job, trust, read = reads_.insert(Clock::now())](std::optional<JobFacts> facts) {
             reads_.erase(read);
             if (!facts || trust <= job->trust_in_facts) return;
             job->facts = *std::move(facts);
             job->trust_in_facts = trust;
             NoteArrayInId(*job);
           });
}

bool JobLocator::IsReading() const {
  constexpr auto kHung = std::chrono::seconds(3);
  return reads_.upper_bound(Clock::now() - kHung) != reads_.end();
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
  NoteArrayInId(*job);
  if (place.owner && !std::exchange(job->owner_known, true)) job->owner = *place.owner;
  return job;
}

}  // namespace spind
