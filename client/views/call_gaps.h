// Where and when the probes missed BLAS calls.
#pragma once

#include <map>

#include "client/views/sections.h"

namespace spinctl {

class CallGaps {
 public:
  // With `every_delay`, the usual few milliseconds before a library's calls are counted get a
  // sentence too. They never make a count a lower bound.
  explicit CallGaps(const Profile& profile, bool every_delay = false);

  // Whether calls are missing, so that every count is only a lower bound.
  bool any() const { return any_; }
  bool IsLowerBound(const spind::v1::Call& call) const { return any_ || call.lower_bound(); }
  // A count of `call`, or of some of its shapes, with the marks that say how far to trust it.
  std::string CountOf(const spind::v1::Call& call, uint64_t count) const;

  // Empty if no library was probed late.
  std::string DescribeDelay() const;
  // One sentence for each library that was not wholly counted.
  std::vector<std::string> DescribeLibraries() const;

 private:
  struct Library {
    uint64_t processes = 0;
    uint64_t failed = 0;
    bool partly = false;
    // Of the last process that failed.
    uint32_t pid = 0;
    std::string error;
  };

  std::map<std::string, Library> libraries_;
  uint64_t late_processes_ = 0;
  uint64_t only_common_ = 0;  // processes
  double longest_missed_s_ = 0;
  double counted_from_s_ = 0;
  bool any_;
  bool mention_uncommon_;
};

}  // namespace spinctl
