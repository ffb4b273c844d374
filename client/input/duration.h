#pragma once

#include <string_view>

#include "lib/base/status.h"

namespace spinctl {

// Seconds, from a duration as people type it: 90, 90s, 1m30s, 500ms, 5min, 00:01:30.
absl::StatusOr<double> ParseDuration(std::string_view text, double shortest = 0.001);

}  // namespace spinctl
