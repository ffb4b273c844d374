// What the running kernel offers. A missing feature turns off only what needs it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/status.h"

namespace spind {

struct Feature {
  std::string_view name;
  std::string_view without;  // what its absence costs
  std::string why_off;       // empty while it is on

  bool on() const { return why_off.empty(); }
};

struct Features {
  Feature calls{"calls", "BLAS calls are not counted"};
  Feature uprobe_multi{"uprobe-multi", "only the most common BLAS routines are counted"};
  Feature user_stacks{
      "user-stacks",
      "stacks have only their leaf, and spin inside sched_yield or a clock counts as work"};
  Feature kernel_unwind{"kernel-unwind", "the daemon walks every stack, at a higher cost"};
  Feature wait_stacks{"wait-stacks", "blocked and runqueue time has no stacks"};
  Feature parked_stacks{"parked-stacks", "a wait has no stack until it ends"};

  std::vector<Feature*> All() {
    return {&calls, &uprobe_multi, &user_stacks, &kernel_unwind, &wait_stacks, &parked_stacks};
  }
};

// Fails, with the cure, where nothing can work: no BTF, no privileges, or a foreign /proc.
absl::Status CheckHost();

absl::StatusOr<Features> ProbeFeatures(const std::vector<std::string>& disabled);

// Whether reading user memory in an interrupt can deadlock this kernel. `build` is uname's
// version text or Ubuntu's version signature, where distributions give the upstream release.
bool HasUserReadDeadlock(std::string_view release, std::string_view build);

}  // namespace spind
