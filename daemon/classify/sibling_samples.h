#pragma once

#include <map>

#include "daemon/classify/shares.h"

namespace spind {

// Most threads that live for less than a sampling period get no sample. Together, those that do get
// one are a fair sample of them all. So the CPU time of an unsampled thread is split into work and
// spin like that of its brief siblings: threads of the same name, program, parent and user.
class SiblingSamples {
 public:
  // `slice` must outlive this object, and the shares that it returns.
  explicit SiblingSamples(const Slice& slice);

  // Like spind::SharesOf, but splits unsampled time by the estimate. Estimated shares have no
  // samples and no stack.
  std::vector<Share> SharesOf(const Thread& thread, const ThreadSums& sums) const;

 private:
  using Family = std::tuple<uid_t, pid_t, std::string_view, std::string_view, bool>;
  static Family FamilyOf(const Thread& thread);

  std::map<Family, std::map<Activity, Nanos>> weights_;
};

}  // namespace spind
