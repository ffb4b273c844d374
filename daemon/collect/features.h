// Finds out what the running kernel offers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/config/features.h"
#include "lib/base/status.h"

namespace spind {

// Fails if spind cannot work here at all: no BTF, no privileges, or another namespace's /proc. The
// error says how to fix the problem.
absl::Status CheckHost();

absl::StatusOr<Features> ProbeFeatures(const std::vector<std::string>& disabled);

// Whether reading user memory in an interrupt can deadlock this kernel. `build` is uname's
// version text or Ubuntu's version signature, where distributions give the upstream release.
bool HasUserReadDeadlock(std::string_view release, std::string_view build);

}  // namespace spind
