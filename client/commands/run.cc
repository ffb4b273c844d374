#include <fmt/format.h>
#include <sys/wait.h>

#include "client/commands/output_file.h"
#include "client/commands/profiled_run.h"
#include "client/commands/rank_file.h"
#include "client/commands/source.h"
#include "client/views/json.h"
#include "client/views/report.h"
#include "client/views/workload.h"
#include "lib/profile/profile_file.h"

namespace spinctl {
namespace {

int RunAndShow(const Options& options,
               const std::function<std::string(const Profile&, const Screen&)>& view) {
  const RankFile file = FileOfRank(options.output);
  if (!file.warning.empty()) Say(file.warning);
  absl::Status status = file.name.empty() ? absl::OkStatus() : CheckWritable(file.name);
  int wait_status = 0;
  if (status.ok()) {
    const ProfiledRun run = RunProfiled(options, {}, [&](const Profile& profile) {
      if (!file.name.empty()) status = WriteWhole(file.name, spind::EncodeProfile(profile));
      // One rank's report would mislead, and those of all would fill the screen.
      if (file.one_of_many) {
        if (status.ok() && file.is_first)
          Say(fmt::format("saved a profile for each rank. See them with `spinctl report {}`",
                          file.all));
        return;
      }
      const auto shown = CutAsAsked(options, profile);
      status.Update(shown.status());
      if (!shown.ok()) return;
      const std::string text =
          options.json ? JsonView(*shown) : "\n" + view(*shown, Screen::Of(STDERR_FILENO));
      std::fputs(text.c_str(), stderr);
    });
    wait_status = run.wait_status;
    status.Update(run.profile.status());
  }
  if (status.ok()) return PassOn(wait_status);
  Say(spind::MessageOf(status));
  return wait_status != 0 ? PassOn(wait_status) : kOwnFailure;
}

}  // namespace

int Run(const Options& options) {
  return RunAndShow(options, options.full ? FullView : ReportView);
}

int RunPs(const Options& options) {
  return RunAndShow(options, [&](const Profile& profile, const Screen& screen) {
    return WorkloadView(profile, options.all, screen);
  });
}

}  // namespace spinctl
