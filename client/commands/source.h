#pragma once

#include "client/commands/commands.h"
#include "client/connection/daemons.h"

namespace spinctl {

// The options, with the route to their job's nodes. It says on standard error if that is not all
// of them.
absl::StatusOr<Options> WithRouteToJob(Options options);

// Narrows the profile to --from and --to, if either is given.
absl::StatusOr<spind::v1::Profile> CutAsAsked(const Options& options, spind::v1::Profile whole);

// Reads and joins the saved files, or asks the daemon about the target. Then applies --from, --to,
// --path and --regions.
absl::StatusOr<spind::v1::Profile> ReadSource(const Options& options, bool with_stacks = false);

}  // namespace spinctl
