#pragma once

#include "daemon/engine/cut_scheduler.h"
#include "daemon/jobs/tracker.h"

namespace spind {

// Turns a request into a target, and checks that the caller may see it.
class TargetFinder {
 public:
  // `scope_pid` is the daemon's --scope-pid, or 0.
  TargetFinder(SliceSource& source, const CutScheduler& cuts, const History& history,
               const JobTracker& jobs, pid_t scope_pid)
      : source_(source), cuts_(cuts), history_(history), jobs_(jobs), scope_pid_(scope_pid) {}

  absl::StatusOr<Selection> Select(const Viewer& viewer, const v1::Target& target);
  absl::StatusOr<JobTracker::PartRef> FindJob(const Viewer& viewer, const std::string& job) const;

  bool IsRunning(const Selection& selection) const {
    return source_.threads().IsRunning(selection);
  }
  // When the target was last alive. For one that is still running, that is the last cut.
  Instant LastAlive(const Selection& selection) const;

 private:
  absl::StatusOr<std::shared_ptr<const Process>> FindProcess(const Viewer& viewer,
                                                             uint32_t id) const;

  SliceSource& source_;
  const CutScheduler& cuts_;
  const History& history_;
  const JobTracker& jobs_;
  pid_t scope_pid_;
};

}  // namespace spind
