#pragma once

#include <deque>

#include "daemon/model/slice.h"

namespace spind {

// Totals that only rise, for a monitor that takes differences. They lag a few seconds, so that
// samples are known to be work or spin before they are added.
class Meters {
 public:
  // A job and a user. The job is "" for the user's processes outside any job. Once there are too
  // many meters, new keys share one, with the job kOthers and no user.
  using Key = std::pair<std::string, std::optional<uid_t>>;
  static constexpr const char* kOthers = "(others)";

  struct Calls {
    double counted = 0;
    double estimated = 0;
    double counted_flops = 0;
    double flops = 0;
  };
  struct Meter {
    double work_s = 0;
    double spin_s = 0;
    double runqueue_s = 0;
    double blocked_s = 0;
    double unknown_s = 0;  // unsampled or unclassified
    double tracing_s = 0;
    std::map<std::string, double> spin;  // by runtime
    std::map<std::string, Calls> calls;  // by routine
    // Each finding's CPU and wall seconds at the last review, by id. Unlike the rest, these can
    // fall.
    std::map<std::string, std::pair<double, double>> findings;
    Instant last_alive;
  };

  // Counts a slice once its stacks are final. After a deadline it counts the slice anyway, and
  // stacks that are still pending can add to `unknown_s`.
  void Add(const Slice& slice);
  void SetFindings(const BatchJob& job, std::map<std::string, std::pair<double, double>> findings);
  const std::map<Key, Meter>& all() const { return meters_; }

 private:
  Meter& MeterOf(const Key& key);
  void Count(const Slice& slice);

  std::deque<Slice> waiting_;
  std::map<Key, Meter> meters_;
};

}  // namespace spind
