// Ends a run of `tune` that would outlast its budget.
#pragma once

#include <sys/types.h>

#include <future>

namespace spinctl {

// If the child is still running after this many seconds, it gets SIGTERM, and later SIGKILL.
class Deadline {
 public:
  Deadline(pid_t child, double seconds);

  // Call this once, after the child has ended.
  bool Passed() { return passed_.get(); }

 private:
  std::future<bool> passed_;
};

// Kills and reaps all children of this process. For a subreaper, that is all its descendants.
void KillOrphans();

}  // namespace spinctl
