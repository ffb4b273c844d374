#pragma once

#include "daemon/config/config.h"

namespace spind {

inline bool UsesTls(const Config& config) {
  return config.listen || (config.metrics && config.metrics_need_certificate);
}

// Fails if the settings open a port that no caller could use, or the same port twice.
absl::Status CheckPorts(const Config& config);

// Checks all that can be checked without starting the daemon.
absl::Status CheckConfig(const Config& config);

}  // namespace spind
