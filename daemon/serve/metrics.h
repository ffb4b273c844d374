#pragma once

#include "daemon/serve/engine_proxy.h"
#include "daemon/serve/rate_limiter.h"

namespace spind {

// Returns the metrics in Prometheus's text format. docs/metrics.md lists them.
absl::StatusOr<std::string> MetricsText(EngineProxy& proxy, const RateLimiter& limiter);

}  // namespace spind
