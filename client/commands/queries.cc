// The commands that ask once and print the answer.
#include <fmt/format.h>
#include <unistd.h>

#include "client/commands/output_file.h"
#include "client/commands/source.h"
#include "client/views/calls.h"
#include "client/views/jobs.h"
#include "client/views/json.h"
#include "client/views/report.h"
#include "client/views/status.h"
#include "client/views/tree.h"
#include "client/views/workload.h"
#include "lib/base/whole_file.h"

namespace spinctl {
namespace {

template <typename Message, typename View>
absl::Status Show(const absl::StatusOr<Message>& message, const Options& options, View view) {
  RETURN_IF_ERROR(message.status());
  return Print(options.json ? JsonView(*message) : view(*message, Screen::Of(STDOUT_FILENO)));
}

}  // namespace

void Say(std::string_view message) {
  // A message that cannot be written is dropped. It must not change the exit status.
  spind::WriteAll(STDERR_FILENO,
                  fmt::format("spinctl: {}\n", Printable(message, Screen::Of(STDERR_FILENO))));
}

absl::Status Report(const Options& options) {
  return Show(ReadSource(options), options, options.brief ? BriefView : ReportView);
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

absl::Status Status(const Options& options) {
  const auto daemons = Daemons::Open(options.route);
  RETURN_IF_ERROR(daemons.status());
  const auto list = (*daemons)->GetStatuses();
  if (!list.ok() || (*daemons)->several()) return Show(list, options, StatusListView);
  return Show(absl::StatusOr<spind::v1::Status>(list->statuses(0)), options, StatusView);
}

absl::Status Jobs(const Options& options) {
  const auto daemons = Daemons::Open(options.route);
  RETURN_IF_ERROR(daemons.status());
  spind::v1::ListJobsRequest request;
  request.set_since_s(options.since_s);
  request.set_job(options.target.job());
  request.set_user(options.user);
  return Show((*daemons)->ListJobs(request), options,
              [&](const spind::v1::JobList& list, const Screen& screen) {
                return JobsView(list, options.all, screen);
              });
}

}  // namespace spinctl
