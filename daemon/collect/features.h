// Finds out what the running kernel offers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/config/features.h"
#include "lib/base/status.h"

namespace spind {

absl::StatusOr<Features> ProbeFeatures(const std::vector<std::string>& disabled);

}  // namespace spind
