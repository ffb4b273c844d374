#pragma once

#include "client/commands/commands.h"
#include "client/connection/daemons.h"

namespace spinctl {

// To --from and --to, if either is given.
absl::StatusOr<spind::v1::Profile> CutAsAsked(const Options& options, spind::v1::Profile whole);

// The saved file, or the daemon's history of the target, cut as asked.
absl::StatusOr<spind::v1::Profile> ReadSource(const Options& options, bool with_stacks = false);

}  // namespace spinctl
