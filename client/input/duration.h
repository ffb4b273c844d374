#pragma once

#include <string_view>

#include "absl/time/clock.h"
#include "lib/base/status.h"

namespace spinctl {

// Seconds, from a duration as people type it: 90, 90s, 1m30s, 500ms, 5min, 00:01:30.
absl::StatusOr<double> ParseDuration(std::string_view text, double shortest = 0.001);

// Seconds before `now`, from a duration, or from a local time: today, yesterday, 2026-03-01,
// 2026-03-01T14:30.
absl::StatusOr<double> ParseSince(std::string_view text, absl::Time now = absl::Now());

}  // namespace spinctl
