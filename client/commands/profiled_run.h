#pragma once

#include "client/commands/child.h"
#include "client/commands/commands.h"

namespace spinctl {

// The exit codes that env(1) and timeout(1) use.
inline constexpr int kOwnFailure = 125;
inline constexpr int kCannotRun = 126;
inline constexpr int kNotFound = 127;

struct ProfiledRun {
  // The command's wait status. If the command never started, it holds one of the exit codes above.
  int wait_status;
  absl::StatusOr<spind::v1::Profile> profile;
};

// Runs the command under the system's daemon, or else a private one. It calls `on_profile` before
// it stops a private daemon, since stopping takes a moment.
ProfiledRun RunProfiled(const Options& options, const Surroundings& surroundings = {},
                        const std::function<void(const spind::v1::Profile&)>& on_profile = nullptr);

}  // namespace spinctl
