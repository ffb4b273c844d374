#pragma once

#include <algorithm>

#include "daemon/model/process.h"

namespace spind {

// Whose processes a caller may see. There is no default, so no code gets root's rights by accident.
class Viewer {
 public:
  static Viewer Everyone() { return User(0); }
  // Root sees every user.
  static Viewer User(uid_t uid) { return Viewer({uid}); }
  // For a monitor. The list must not be empty.
  static Viewer Users(std::vector<uid_t> uids) { return Viewer(std::move(uids)); }

  bool MaySee(uid_t owner) const {
    return uid() == 0 || std::find(uids_.begin(), uids_.end(), owner) != uids_.end();
  }
  // The user whose quotas apply.
  uid_t uid() const { return uids_.front(); }

 private:
  explicit Viewer(std::vector<uid_t> uids) : uids_(std::move(uids)) {}

  std::vector<uid_t> uids_;
};

// What a caller asks about: some processes with their descendants, a job, or the whole node.
struct Target {
  bool IsWholeNode() const { return !root && !job; }

  bool Covers(const Process& process) const {
    if (job) return process.job() == job.get() && (step.empty() || process.placement->step == step);
    const Process* ancestor = &process;
    while (ancestor != nullptr && ancestor != root.get() && !more_roots.contains(ancestor))
      ancestor = ancestor->parent.get();
    return !root || ancestor != nullptr;
  }

  std::shared_ptr<const Process> root;
  std::map<const Process*, std::shared_ptr<const Process>> more_roots;
  std::shared_ptr<const BatchJob> job;
  std::string step;  // of the job; empty for all
};

// The part of a target that a viewer may see.
struct Selection {
  Target target;
  Viewer viewer;
};

}  // namespace spind
