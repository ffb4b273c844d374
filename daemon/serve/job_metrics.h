#pragma once

#include <set>

#include "daemon/serve/metric_families.h"
#include "lib/join/summaries.h"

namespace spind {

// Each job's totals so far, as gauges. A series's last value is the job's whole figure, however
// few scrapes saw the job. The client reads them back in client/fleet/prometheus.cc.
class JobMetrics {
 public:
  // How long a job stays after its end.
  static constexpr double kShownForS = 15 * 60;

  explicit JobMetrics(bool with_names) : with_names_(with_names) {}

  void Add(const v1::JobList& list, Families& families);

 private:
  // A finding's id, settings and library.
  using Advice = std::array<std::string, 3>;

  void AddInfo(const v1::Job& job, const std::string& user, Families& families) const;

  bool with_names_;
  std::string watched_since_;
  // A finding that a later review drops must go to 0, or its last value would stand.
  std::map<JobKey, std::set<Advice>> shown_;
};

}  // namespace spind
