#pragma once

#include <map>

#include "daemon/history/slice.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// Adds up the BLAS calls of a profile's threads.
class CallTotals {
 public:
  void Add(const ThreadSums& sums);
  void WriteTo(v1::Profile& profile) const;

 private:
  struct Total {
    CallCount count;
    std::map<Shape, uint64_t> shapes;
  };

  std::map<RoutineId, Total> routines_;
};

}  // namespace spind
