#pragma once

#include "daemon/serve/engine_proxy.h"
#include "daemon/serve/job_metrics.h"
#include "daemon/serve/rate_limiter.h"
#include "daemon/serve/tls_watcher.h"

namespace spind {

// Makes the text for Prometheus. docs/metrics.md lists the metrics. Only one thread may use it.
class Metrics {
 public:
  // `tls` may be null.
  Metrics(EngineProxy& proxy, const JobStore& store, const RateLimiter& limiter,
          const TlsWatcher* tls, bool with_names)
      : proxy_(proxy), store_(store), limiter_(limiter), tls_(tls), jobs_(with_names) {}

  absl::StatusOr<std::string> Text();

 private:
  EngineProxy& proxy_;
  const JobStore& store_;
  const RateLimiter& limiter_;
  const TlsWatcher* tls_;
  JobMetrics jobs_;
};

}  // namespace spind
