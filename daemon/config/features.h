// The kernel features that the daemon can do without. A missing one turns off only what needs it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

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

}  // namespace spind
