#include <sys/wait.h>

#include "client/commands/output_file.h"
#include "client/commands/profiled_run.h"
#include "client/input/profile_file.h"
#include "client/views/json.h"
#include "client/views/report.h"

namespace spinctl {

int Run(const Options& options) {
  absl::Status status = options.output.empty() ? absl::OkStatus() : CheckWritable(options.output);
  int wait_status = 0;
  if (status.ok()) {
    const ProfiledRun run = RunProfiled(options, {}, [&](const Profile& profile) {
      if (!options.output.empty()) status = WriteWhole(options.output, EncodeProfile(profile));
      const std::string text =
          options.json ? JsonView(profile) : "\n" + ReportView(profile, Screen::Of(STDERR_FILENO));
      std::fputs(text.c_str(), stderr);
    });
    wait_status = run.wait_status;
    status.Update(run.profile.status());
  }
  if (status.ok()) return PassOn(wait_status);
  Say(spind::MessageOf(status));
  return wait_status != 0 ? PassOn(wait_status) : kOwnFailure;
}

}  // namespace spinctl
