#pragma once

#include "daemon/serve/allowances.h"
#include "daemon/serve/bridge.h"

namespace spind {

// In Prometheus's text format. docs/metrics.md lists them.
absl::StatusOr<std::string> MetricsText(Bridge& bridge, const Allowances& allowances);

}  // namespace spind
