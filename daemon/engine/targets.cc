// Finding what a caller asks about.
#include <fmt/format.h>

#include "daemon/engine/engine.h"

namespace spind {

absl::StatusOr<std::shared_ptr<const Process>> Engine::FindProcess(const Selection& viewer,
                                                                   uint32_t id) {
  if (id > INT32_MAX) return absl::InvalidArgumentError("the pid is out of range");
  const auto pid = static_cast<pid_t>(id);
  std::shared_ptr<const Process> process = collector_.thread_table().Find(pid);
  if (!process) process = collector_.thread_table().open_slice().Find(pid);
  if (!process) process = history_.Find(pid);
  if (!process) {
    return absl::NotFoundError(
        options_.scope_pid == 0
            ? fmt::format("no process {} is running or in the daemon's history. `spinctl top` "
                          "lists the processes",
                          pid)
            : fmt::format("no process {} is known to this daemon, which sees only process {} and "
                          "its descendants. `spinctl top` lists them",
                          pid, options_.scope_pid));
  }
  if (viewer.Allows(process->uid)) return process;
  return absl::PermissionDeniedError(
      fmt::format("process {} belongs to another user. Ask as that user, or with sudo", pid));
}

absl::StatusOr<JobTracker::PartRef> Engine::FindJob(const Selection& viewer,
                                                    const std::string& job) {
  CutIfStale();
  JobTracker::PartRef part = jobs_.Find(job, viewer);
  if (!part)
    return absl::NotFoundError(
        fmt::format("no job {} is running on this node. `spinctl jobs` lists yours", job));
  if (viewer.Allows(part->job->owner)) return part;
  return absl::PermissionDeniedError(
      fmt::format("job {} belongs to another user. Ask as that user, or with sudo", job));
}

absl::StatusOr<Selection> Engine::Select(const Selection& viewer, const v1::Target& target) {
  if (!target.job().empty()) {
    const auto part = FindJob(viewer, target.job());
    RETURN_IF_ERROR(part.status());
    return (*part)->timeline.selection();
  }
  Selection selection = viewer;
  if (target.pid() == 0) return selection;
  collector_.CatchUp();
  const auto root = FindProcess(viewer, target.pid());
  RETURN_IF_ERROR(root.status());
  selection.root = *root;
  for (const uint32_t pid : target.more_pids()) {
    if (pid == 0) continue;
    const auto other = FindProcess(viewer, pid);
    RETURN_IF_ERROR(other.status());
    if (*other != selection.root) selection.more_roots[other->get()] = *other;
  }
  return selection;
}

bool Engine::Running(const Selection& selection) const {
  if (selection.job) return !collector_.thread_table().Live({.job = selection.job}).empty();
  return !selection.root || !selection.root->end ||
         !collector_.thread_table().Live(selection).empty();
}

Nanos Engine::Age(const Selection& selection) const {
  return Clock::now() - (selection.root ? selection.root->start : started_);
}

}  // namespace spind
