// The commands that ask once and print the answer.
#include <fmt/format.h>
#include <unistd.h>

#include "client/annotate/listing.h"
#include "client/commands/output_file.h"
#include "client/commands/progress.h"
#include "client/commands/source.h"
#include "client/fleet/locate.h"
#include "client/fleet/prometheus.h"
#include "client/fleet/totals.h"
#include "client/views/calls.h"
#include "client/views/jobs.h"
#include "client/views/json.h"
#include "client/views/mpi.h"
#include "client/views/path.h"
#include "client/views/report.h"
#include "client/views/status.h"
#include "client/views/tree.h"
#include "client/views/workload.h"
#include "lib/analyze/analyze.h"
#include "lib/base/whole_file.h"

namespace spinctl {
namespace {

template <typename Message, typename View>
absl::Status Show(const absl::StatusOr<Message>& message, const Options& options, View view) {
  RETURN_IF_ERROR(message.status());
  return Print(options.json ? JsonView(*message) : view(*message, Screen::Of(STDOUT_FILENO)));
}

// Keeps the parts of the path that a thread ran, or was waiting for.
absl::Status KeepPathThrough(const std::string& thread, Profile& profile) {
  const std::vector<spind::ThreadOf> threads = spind::NumberThreads(profile);
  const auto is_named = [&](const spind::v1::StackTime* time) {
    return IsNamedBy(*threads[time->thread()].thread, thread);
  };
  google::protobuf::RepeatedPtrField<spind::v1::StackTime> kept;
  for (const spind::v1::StackTime& time : profile.stacks().path()) {
    if (is_named(&time) ||
        std::ranges::any_of(spind::ChainOf(profile.stacks(), time.link()), is_named))
      *kept.Add() = time;
  }
  if (kept.empty()) {
    return absl::NotFoundError(
        fmt::format("no thread '{0}' is on the path, so the job never waited for one. `spinctl "
                    "tree --thread {0}` shows its time, if it exists",
                    thread));
  }
  profile.mutable_stacks()->mutable_path()->Swap(&kept);
  spind::AddPath(profile);
  return absl::OkStatus();
}

}  // namespace

void Say(std::string_view message) {
  // A message that cannot be written is dropped. It must not change the exit status.
  spind::WriteAll(STDERR_FILENO,
                  fmt::format("spinctl: {}\n", Printable(message, Screen::Of(STDERR_FILENO))));
}

absl::Status Report(const Options& options) {
  return Show(ReadSource(options), options,
              options.brief  ? BriefView
              : options.full ? FullView
                             : ReportView);
}

absl::Status Why(const Options& options) {
  const auto routed = WithRouteToJob(options);
  RETURN_IF_ERROR(routed.status());
  auto profile =
      ReadSource(*routed, routed->route.hosts.size() < 2 || !options.tree.thread.empty());
  if (profile.ok() && !options.tree.thread.empty() && HasPath(*profile))
    RETURN_IF_ERROR(KeepPathThrough(options.tree.thread, *profile));
  return Show(profile, options, WhyView);
}

absl::Status Mpi(const Options& options) {
  const auto profile = ReadSource(options);
  if (profile.ok() && !profile->has_mpi())
    return absl::NotFoundError(
        "no process here is an MPI rank: one that has loaded an MPI, and has a rank from its "
        "launcher. `spinctl report` explains any job");
  return Show(profile, options, [&](const Profile& one, const Screen& screen) {
    return MpiView(one, options.full, screen);
  });
}

absl::Status Calls(const Options& options) { return Show(ReadSource(options), options, CallsView); }

absl::Status Ps(const Options& options) {
  return Show(ReadSource(options, true), options,
              [&](const Profile& profile, const Screen& screen) {
                return WorkloadView(profile, options.all, screen);
              });
}

absl::Status Tree(const Options& options) {
  const auto profile = ReadSource(options, true);
  RETURN_IF_ERROR(profile.status());
  return Print(options.json ? TreeJson(*profile, options.tree)
                            : TreeView(*profile, options.tree, Screen::Of(STDOUT_FILENO)));
}

absl::Status Annotate(const Options& options) {
  const auto profile = ReadSource(options, true);
  RETURN_IF_ERROR(profile.status());
  const auto choice = ChooseFunction(*profile, options.function);
  RETURN_IF_ERROR(choice.status());
  Annotation annotation = AnnotateFunction(*profile, *choice->function, options.places);
  if (!choice->others.empty())
    annotation.notes.push_back(
        fmt::format("These match too: {}.", fmt::join(choice->others, ", ")));
  return Print(options.json ? ListingJson(annotation)
                            : ListingOf(annotation, options.full, Screen::Of(STDOUT_FILENO)));
}

absl::Status Status(const Options& options) {
  const auto daemons = Daemons::Open(options.route);
  RETURN_IF_ERROR(daemons.status());
  const auto list = (*daemons)->GetStatuses();
  RETURN_IF_ERROR(list.status());
  if (!(*daemons)->several())
    return Show(absl::StatusOr<spind::v1::Status>(list->statuses(0)), options, StatusView);
  RETURN_IF_ERROR(Show(list, options, StatusListView));
  const int silent = list->nodes_size() - list->statuses_size();
  if (silent == 0) return absl::OkStatus();
  return absl::UnavailableError(
      fmt::format("{} of {} nodes did not answer", silent, list->nodes_size()));
}

absl::Status Jobs(const Options& options) {
  constexpr double kWeekS = 7 * 24 * 3600;
  const bool of_nodes = options.prometheus.empty();
  const JobsOptions view{options.by, of_nodes || options.since_s > 0 ? options.since_s : kWeekS,
                         options.all};
  spind::v1::ListJobsRequest request;
  request.set_job(options.target.job());
  request.set_user(options.user);
  request.set_limit(UINT32_MAX);
  auto list = ListWholeJobs(view.since_s, [&](double since_s) {
    const Progress progress("listing the jobs");
    request.set_since_s(since_s);
    if (!of_nodes) return ListJobsInPrometheus(options.prometheus, request);
    if (!options.route.socket.empty()) return ListJobsAt(options.route, request);
    // A login node has no daemon, and one job may be anywhere.
    auto here =
        request.job().empty() ? ListJobsAt(options.route, request) : absl::UnavailableError("");
    return absl::IsUnavailable(here.status()) ? ListJobsOfCluster(options.route, request) : here;
  });
  if (list.ok() && !options.by.empty()) AddGroups(options.by, *list);
  if (list.ok() && !options.by.empty() && options.json) list->clear_jobs();
  return Show(list, options, [&](const spind::v1::JobList& jobs, const Screen& screen) {
    return JobsView(jobs, view, screen);
  });
}

}  // namespace spinctl
