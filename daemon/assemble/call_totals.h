#pragma once

#include <map>

#include "daemon/classify/shares.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// Adds up the BLAS calls of a profile's threads, and the time that they took.
class CallTotals {
 public:
  void Add(const ThreadSums& sums, const std::vector<Share>& shares);
  void WriteTo(v1::Profile& profile) const;

  struct Total {
    CallCount count;
    double caller_cpu_s = 0;
    double worker_s = 0;
    double elapsed_s = 0;
    uint64_t samples = 0;
    absl::flat_hash_map<const Location*, double> callers;
  };

 private:
  struct RoutineTotal {
    Total all;
    std::map<Shape, Total> shapes;
  };

  void AddTime(const Share& share, bool makes_calls);

  std::map<ProbeId, RoutineTotal> routines_;
};

}  // namespace spind
