#include <fmt/format.h>
#include <unistd.h>

#include "absl/strings/str_replace.h"
#include "client/commands/output_file.h"
#include "client/commands/source.h"
#include "client/views/json.h"
#include "client/views/report.h"

namespace spinctl {
namespace {

// Drawn over the last frame, so it does not flicker. No mode is set, so none needs restoring.
std::string Redraw(const std::string& text) {
  return "\033[H" + absl::StrReplaceAll(text, {{"\n", "\n\033[K"}}).insert(0, "\033[K") + "\033[J";
}

}  // namespace

absl::Status Top(const Options& options) {
  const auto connection = Connect(options);
  RETURN_IF_ERROR(connection.status());
  spind::v1::WatchRequest request;
  request.mutable_target()->set_pid(options.pid);
  request.set_window_s(options.window_s);
  request.set_interval_s(options.interval_s);

  const bool live = !options.once && isatty(STDOUT_FILENO) != 0;
  absl::Status printed;
  RETURN_IF_ERROR((*connection)->Watch(request, [&](const Profile& profile) {
    if (options.json) {
      printed = Print(JsonView(profile));
    } else {
      const std::string text = TopView(profile, Screen::Of(STDOUT_FILENO));
      printed = Print(live ? Redraw(text) : options.once ? text : text + "\n");
    }
    return printed.ok() && !options.once;
  }));
  if (printed.ok() && !options.once) {
    Say(fmt::format("process {0} has exited. `spinctl report --pid {0}` shows all of it",
                    options.pid));
  }
  return printed;
}

}  // namespace spinctl
