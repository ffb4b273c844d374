#pragma once

#include "client/commands/child.h"
#include "client/commands/commands.h"

namespace spinctl {

// As env and timeout have them.
inline constexpr int kOwnFailure = 125;
inline constexpr int kCannotRun = 126;
inline constexpr int kNotFound = 127;

struct ProfiledRun {
  // The command's. If it was never started, one with an exit code from those above.
  int wait_status;
  absl::StatusOr<spind::v1::Profile> profile;
};

// Runs the command under the system's daemon, or else a private one. `on_profile` is called before
// that is taken down, which takes a moment.
ProfiledRun RunProfiled(const Options& options, const Surroundings& surroundings = {},
                        const std::function<void(const spind::v1::Profile&)>& on_profile = nullptr);

}  // namespace spinctl
