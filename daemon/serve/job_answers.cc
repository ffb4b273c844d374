#include "daemon/serve/job_answers.h"

#include <fmt/format.h>

#include <semaphore>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "daemon/base/users.h"
#include "lib/catalog/schedulers.h"
#include "lib/join/join.h"

namespace spind {
namespace {

constexpr int kMaxListedJobs = 1000;

// The latest saved job of this name that the caller may see.
absl::StatusOr<v1::Job> FindSaved(const JobStore& store, const Viewer& viewer,
                                  const std::string& id, const absl::Status& not_open) {
  absl::StatusOr<v1::Job> found =
      absl::IsPermissionDenied(not_open)
          ? not_open
          : absl::NotFoundError(
                fmt::format("no job {} is running or saved on this node. {}", id,
                            id.find('_') != std::string::npos
                                ? "A task of an array has an id of its own, which `sacct -o "
                                  "JobID,JobIDRaw` shows"
                                : "`spinctl jobs` lists yours, and --host asks other nodes"));
  const auto named = [&](const v1::Job& job) { return NamesJob(id, job.id(), job.cgroup_id()); };
  for (const auto& [number, summary] : store.List(named)) {
    const v1::Job& job = summary.job();
    if (viewer.MaySee(job.uid())) {
      found = job;
    } else if (!found.ok()) {
      found = absl::PermissionDeniedError(
          fmt::format("job {} belongs to another user. Ask as that user, or with sudo", id));
    }
  }
  return found;
}

}  // namespace

absl::Status CheckJobId(const std::string& id) {
  constexpr size_t kLongestId = 128;
  if (id.size() <= kLongestId && std::all_of(id.begin(), id.end(), absl::ascii_isgraph))
    return absl::OkStatus();
  return absl::InvalidArgumentError("that is not a job id. `spinctl jobs` lists yours");
}

absl::StatusOr<v1::Profile> WholeJob(EngineProxy& proxy, const JobStore& store,
                                     const Viewer& viewer, const std::string& id,
                                     bool with_stacks) {
  auto open = proxy.Await<Queries::OpenPart>([&](Engine& engine, auto reply) {
    engine.queries().QueryJob(viewer, id, with_stacks, std::move(reply));
  });
  if (absl::IsUnavailable(open.status())) return open.status();
  const absl::StatusOr<v1::Job> job =
      open.ok() ? open->job : FindSaved(store, viewer, id, open.status());
  RETURN_IF_ERROR(job.status());
  // Joining a large job takes hundreds of megabytes, so only two joins run at once.
  static std::counting_semaphore<2> turns(2);
  turns.acquire();
  const absl::Cleanup next = [] { turns.release(); };
  std::vector<std::string> notes;
  std::vector<v1::Profile> parts = store.Load(*job, open.ok() ? open->number : 0, notes);
  if (open.ok() && open->profile) parts.push_back(*std::move(open->profile));
  if (parts.empty()) {
    return notes.empty()
               ? absl::NotFoundError(fmt::format(
                     "the owner of job {} has run nothing on this node yet. Ask again in a moment",
                     id))
               : absl::DataLossError(fmt::format("the saved profile of job {} is damaged or gone. "
                                                 "The daemon's log names the file",
                                                 id));
  }
  if (!open.ok() && parts.back().job().running())
    notes.emplace_back("The job was last saved while it was running, so its end is missing.");
  v1::Profile profile = JoinParts(std::move(parts));
  profile.mutable_job()->set_running(open.ok() && job->running());
  profile.mutable_notes()->Add(notes.begin(), notes.end());
  return profile;
}

absl::StatusOr<v1::JobList> ListJobs(EngineProxy& proxy, const JobStore& store,
                                     const Viewer& viewer, const v1::ListJobsRequest& request) {
  const std::optional<uid_t> user =
      request.user().empty() ? std::nullopt : FindUser(request.user());
  if (!request.user().empty() && !user)
    return absl::NotFoundError("there is no such user. Give a name that `id` knows, or a number");
  const auto open = proxy.Await<std::vector<JobStore::Listed>>(
      [&](Engine& engine, auto reply) { engine.queries().ListJobs(viewer, std::move(reply)); });
  RETURN_IF_ERROR(open.status());
  const auto wanted = [&](const v1::Job& job) {
    return viewer.MaySee(job.uid()) && user.value_or(job.uid()) == job.uid() &&
           (request.job().empty() || NamesJob(request.job(), job.id(), job.cgroup_id()));
  };
  std::map<PartNumber, v1::JobSummary> parts;
  for (auto& [number, summary] : store.List(wanted)) {
    summary.mutable_job()->set_running(false);
    parts[number] = std::move(summary);
  }
  for (const auto& [number, summary] : *open) {
    if (wanted(summary.job())) parts[number] = summary;
  }

  v1::JobList list;
  for (auto& [number, summary] : parts) *list.add_jobs() = std::move(summary);
  JoinSummaries(list);
  auto& jobs = *list.mutable_jobs();
  const double since = request.since_s() > 0 ? UnixSeconds(Clock::now()) - request.since_s() : 0;
  jobs.erase(std::remove_if(jobs.begin(), jobs.end(),
                            [&](const v1::JobSummary& one) {
                              return !one.job().running() && one.end_unix_s() < since;
                            }),
             jobs.end());
  list.set_more(std::max(0, jobs.size() - kMaxListedJobs));
  jobs.erase(jobs.end() - static_cast<int>(list.more()), jobs.end());
  for (v1::JobSummary& summary : jobs)
    summary.mutable_job()->set_user(NameOfUser(summary.job().uid()));
  return list;
}

}  // namespace spind
