#pragma once

#include <vector>

#include "lib/base/fd.h"
#include "lib/base/remote.h"

namespace spind {

// Listens on each of the host's addresses that this node has. The result is never empty.
absl::StatusOr<std::vector<Fd>> ListenOnTcp(const HostPort& address);

}  // namespace spind
