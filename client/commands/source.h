#pragma once

#include "client/commands/commands.h"
#include "client/connection/connection.h"

namespace spinctl {

absl::StatusOr<std::unique_ptr<Connection>> Connect(const Options& options);

// The saved file, or the daemon's history of the target.
absl::StatusOr<spind::v1::Profile> ReadSource(const Options& options, bool with_stacks = false);

}  // namespace spinctl
