#include "daemon/engine/target_finder.h"

#include <fmt/format.h>

namespace spind {

absl::StatusOr<std::shared_ptr<const Process>> TargetFinder::FindProcess(const Viewer& viewer,
                                                                         uint32_t id) const {
  if (id > INT32_MAX) return absl::InvalidArgumentError("the pid is out of range");
  const auto pid = static_cast<pid_t>(id);
  std::shared_ptr<const Process> process = source_.threads().Find(pid);
  if (!process) process = source_.threads().open_slice().Find(pid);
  if (!process) process = history_.Find(pid);
  if (!process) {
    return absl::NotFoundError(
        scope_pid_ == 0
            ? fmt::format("no process {} is running or in the daemon's history. `spinctl top` "
                          "lists the processes",
                          pid)
            : fmt::format("no process {} is known to this daemon, which sees only process {} and "
                          "its descendants. `spinctl top` lists them",
                          pid, scope_pid_));
  }
  if (viewer.MaySee(process->uid)) return process;
  return absl::PermissionDeniedError(
      fmt::format("process {} belongs to another user. Ask as that user, or with sudo", pid));
}

absl::StatusOr<JobTracker::PartRef> TargetFinder::FindJob(const Viewer& viewer,
                                                          const std::string& job) const {
  JobTracker::PartRef part = jobs_.Find(job, viewer);
  if (!part)
    return absl::NotFoundError(
        fmt::format("no job {} is running on this node. `spinctl jobs` lists yours", job));
  if (viewer.MaySee(part->job->owner)) return part;
  return absl::PermissionDeniedError(
      fmt::format("job {} belongs to another user. Ask as that user, or with sudo", job));
}

absl::StatusOr<Selection> TargetFinder::Select(const Viewer& viewer, const v1::Target& target) {
  if (!target.job().empty()) {
    const auto part = FindJob(viewer, target.job());
    RETURN_IF_ERROR(part.status());
    Selection selection = (*part)->timeline.selection();
    selection.target.step = target.step();
    return selection;
  }
  Target found;
  if (target.pid() == 0) return Selection{found, viewer};
  source_.CatchUp();
  const auto root = FindProcess(viewer, target.pid());
  RETURN_IF_ERROR(root.status());
  found.root = *root;
  for (const uint32_t pid : target.more_pids()) {
    if (pid == 0) continue;
    const auto other = FindProcess(viewer, pid);
    RETURN_IF_ERROR(other.status());
    if (*other != found.root) found.more_roots[other->get()] = *other;
  }
  return Selection{found, viewer};
}

Instant TargetFinder::LastAlive(const Selection& selection) const {
  const Target& target = selection.target;
  Instant end = cuts_.last_cut();
  if (target.job) {
    if (const auto part = jobs_.Find(target.job->cgroup_id, selection.viewer))
      end = part->last_alive;
  } else if (!IsRunning(selection)) {
    end = target.root->end.value_or(end);
    for (const auto& [key, root] : target.more_roots) end = std::max(end, root->end.value_or(end));
  }
  return end;
}

}  // namespace spind
