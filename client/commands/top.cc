#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/commands/child.h"
#include "client/commands/output_file.h"
#include "client/commands/source.h"
#include "client/live/session.h"
#include "client/views/json.h"
#include "client/views/report.h"
#include "lib/profile/profile_file.h"

namespace spinctl {
namespace {

constexpr double kDefaultWindow = 5;
constexpr double kDefaultInterval = 1;
constexpr double kShortestInterval = 0.1;

double WindowOf(const Options& options) {
  return options.window_s > 0 ? options.window_s : kDefaultWindow;
}

double IntervalOf(const Options& options) {
  return options.interval_s > 0 ? std::max(options.interval_s, kShortestInterval)
                                : kDefaultInterval;
}

std::string SaveHere(const Profile& profile) {
  const std::string stem = fmt::format("{}-{:%Y%m%d-%H%M%S}",
                                       profile.has_job()    ? "job"
                                       : profile.pid() == 0 ? "node"
                                                            : std::to_string(profile.pid()),
                                       fmt::localtime(std::time(nullptr)));
  std::string name = stem + ".spind";
  for (int copy = 2; access(name.c_str(), F_OK) == 0; ++copy)
    name = fmt::format("{}-{}.spind", stem, copy);
  const bool saved = WriteWhole(name, spind::EncodeProfile(profile)).ok();
  return saved ? fmt::format("Saved {} as {}", Duration(profile.wall_s()), name)
               : "Not saved: this folder is full or not yours. Start spinctl in another";
}

// Returns kUnimplemented if the terminal cannot show the live view.
absl::Status ShowLive(const Options& options, Daemons& daemons) {
  // Check the target first, so that a wrong one gives an error and not a screen to quit.
  spind::v1::GetProfileRequest request;
  *request.mutable_target() = options.target;
  request.set_since_s(kShortestInterval);
  if (options.route.hosts.empty()) RETURN_IF_ERROR(daemons.GetStatuses().status());
  RETURN_IF_ERROR(daemons.GetProfile(request).status());
  auto terminal = Terminal::Open();
  if (!terminal.ok()) return absl::UnimplementedError(terminal.status().message());
  RunLive(**terminal,
          {options.route, options.target, WindowOf(options), IntervalOf(options), SaveHere});
  terminal->reset();
  if (Terminal::StopSignal() != 0) PassOn(W_EXITCODE(0, Terminal::StopSignal()));
  return absl::OkStatus();
}

absl::Status PrintScreens(const Options& options, Daemons& daemons) {
  spind::v1::WatchRequest request;
  *request.mutable_target() = options.target;
  request.set_window_s(WindowOf(options));
  request.set_interval_s(IntervalOf(options));
  absl::Status printed;
  RETURN_IF_ERROR(daemons.Watch(request, [&](const Profile& profile) {
    printed = Print(options.json
                        ? JsonView(profile)
                        : TopView(profile, Screen::Of(STDOUT_FILENO)) + (options.once ? "" : "\n"));
    return printed.ok() && !options.once;
  }));
  if (printed.ok() && !options.once)
    Say(options.target.job().empty()
            ? fmt::format("process {0} has exited. `spinctl report --pid {0}` shows all of it",
                          options.target.pid())
            : fmt::format("job {0} has ended. `spinctl report --job {0}` shows all of it",
                          options.target.job()));
  return printed;
}

}  // namespace

absl::Status Top(const Options& given) {
  const auto routed = WithRouteToJob(given);
  RETURN_IF_ERROR(routed.status());
  const Options& options = *routed;
  const auto daemons = Daemons::Open(options.route);
  RETURN_IF_ERROR(daemons.status());
  // In the background, taking over the terminal would stop this process.
  const bool in_foreground = tcgetpgrp(STDIN_FILENO) == getpgrp();
  if (!options.once && !options.json && in_foreground && isatty(STDOUT_FILENO) != 0) {
    absl::Status shown = ShowLive(options, **daemons);
    if (!absl::IsUnimplemented(shown)) return shown;
  }
  return PrintScreens(options, **daemons);
}

}  // namespace spinctl
