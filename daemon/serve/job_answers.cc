#include "daemon/serve/job_answers.h"

#include <fmt/format.h>

#include <semaphore>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "daemon/assemble/profile_builder.h"
#include "daemon/base/users.h"
#include "lib/analyze/analyze.h"
#include "lib/join/summaries.h"

namespace spind {
namespace {

constexpr uint32_t kUsuallyListedJobs = 1000;

// The latest saved job of this name that the caller may see.
absl::StatusOr<v1::Job> FindSaved(const JobStore& store, const Viewer& viewer,
                                  const std::string& id, const absl::Status& not_open) {
  absl::StatusOr<v1::Job> found =
      absl::IsPermissionDenied(not_open)
          ? not_open
          : absl::NotFoundError(fmt::format("no job {} is running or saved on this node. `spinctl "
                                            "jobs` lists yours, and --host asks other nodes",
                                            id));
  const auto named = [&](const v1::JobSummary& one) { return NamesJob(id, NamesOf(one.job())); };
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

absl::StatusOr<v1::Profile> JoinStep(std::vector<v1::Profile> parts, const v1::Target& target) {
  constexpr size_t kMostNamed = 12;
  std::vector<v1::Profile> kept;
  std::vector<std::string> steps;
  for (v1::Profile& part : parts) {
    BringUpToDate(part);
    if (auto step = KeepStep(part, target.step())) kept.push_back(*std::move(step));
    for (const v1::JobStep& step : part.steps()) {
      if (steps.size() < kMostNamed && std::ranges::count(steps, step.step()) == 0)
        steps.push_back(step.step());
    }
  }
  if (!kept.empty()) return JoinParts(std::move(kept));
  return absl::NotFoundError(fmt::format(
      "job {} has no step {} on this node. {}", target.job(), target.step(),
      steps.empty() ? "Leave out --step" : fmt::format("Give one of {}", fmt::join(steps, ", "))));
}

// The whole jobs that `wanted` accepts, and that ran in the last `since_s` if that is not 0.
v1::JobList JoinOpenAndSaved(const std::vector<JobStore::Listed>& open, const JobStore& store,
                             const std::function<bool(const v1::Job&)>& wanted, double since_s) {
  const double since = since_s > 0 ? UnixSeconds(Clock::now()) - since_s : 0;
  // Any one part can bring in its job, and then all parts count.
  std::set<JobKey> keys;
  const auto choose = [&](const v1::JobSummary& part, bool running) {
    if ((running || part.end_unix_s() >= since) && wanted(part.job()))
      keys.insert(KeyOf(part.job()));
    return false;
  };
  for (const auto& [number, summary] : open) choose(summary, summary.job().running());
  store.List([&](const v1::JobSummary& part) { return choose(part, false); });
  const auto chosen = [&](const v1::JobSummary& part) { return keys.contains(KeyOf(part.job())); };
  std::map<PartNumber, v1::JobSummary> parts;
  for (auto& [number, summary] : store.List(chosen))
    (parts[number] = std::move(summary)).mutable_job()->set_running(false);
  for (const auto& [number, summary] : open) {
    if (chosen(summary)) parts[number] = summary;
  }
  v1::JobList list;
  for (auto& [number, summary] : parts) *list.add_jobs() = std::move(summary);
  JoinPartsOfJobs(list);
  for (v1::JobSummary& summary : *list.mutable_jobs())
    summary.mutable_job()->set_user(NameOfUser(summary.job().uid()));
  list.set_host(HostName());
  list.set_known_since_unix_s(store.KnownSince());
  return list;
}

}  // namespace

absl::Status CheckJobId(const std::string& id) {
  constexpr size_t kLongestId = 128;
  if (id.size() <= kLongestId && std::all_of(id.begin(), id.end(), absl::ascii_isgraph))
    return absl::OkStatus();
  return absl::InvalidArgumentError("that is not a job id. `spinctl jobs` lists yours");
}

absl::StatusOr<v1::Profile> WholeJob(EngineProxy& proxy, const JobStore& store,
                                     const Viewer& viewer, const v1::Target& target,
                                     bool with_stacks) {
  const std::string& id = target.job();
  auto open = proxy.Await<Queries::OpenPart>([&](Engine& engine, auto reply) {
    engine.queries().QueryJob(viewer, id, with_stacks || !target.step().empty(), std::move(reply));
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
  auto profile =
      target.step().empty() ? JoinParts(std::move(parts)) : JoinStep(std::move(parts), target);
  RETURN_IF_ERROR(profile.status());
  profile->mutable_job()->set_running(open.ok() && job->running());
  profile->mutable_notes()->Add(notes.begin(), notes.end());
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
           (request.job().empty() || NamesJob(request.job(), NamesOf(job))) &&
           (request.name().empty() || request.name() == job.name());
  };
  v1::JobList list = JoinOpenAndSaved(*open, store, wanted, request.since_s());
  auto& jobs = *list.mutable_jobs();
  const uint32_t limit = request.limit() > 0 ? request.limit() : kUsuallyListedJobs;
  list.set_more(jobs.size() - std::min<uint32_t>(jobs.size(), limit));
  jobs.erase(jobs.end() - static_cast<int>(list.more()), jobs.end());
  return list;
}

absl::StatusOr<v1::JobList> RecentJobs(EngineProxy& proxy, const JobStore& store, double since_s) {
  const auto open = proxy.Call<std::vector<JobStore::Listed>>(
      [](Engine& engine) { return engine.queries().ListJobsAtOnce(Viewer::Everyone()); });
  RETURN_IF_ERROR(open.status());
  return JoinOpenAndSaved(
      *open, store, [](const v1::Job& /*job*/) { return true; }, since_s);
}

}  // namespace spind
