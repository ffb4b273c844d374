// The kernel features that the daemon can do without. A missing one turns off only what needs it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spind {

struct Feature {
  std::string_view name;
  std::string_view without;   // what its absence costs
  bool has_fallback = false;  // so profiles are the same without it
  std::string why_off;        // empty while it is on

  bool on() const { return why_off.empty(); }
};

struct Features {
  Feature calls{"calls", "BLAS calls are not counted"};
  Feature uprobe_multi{"uprobe-multi", "only the most common BLAS routines are counted"};
  Feature user_stacks{
      "user-stacks",
      "stacks have only their leaf, and spin inside sched_yield or a clock counts as work"};
  Feature kernel_unwind{"kernel-unwind", "the daemon walks every stack, at a higher cost", true};
  Feature wait_stacks{"wait-stacks", "blocked and runqueue time has no stacks"};
  Feature parked_stacks{"parked-stacks", "a wait has no stack until it ends"};
  // bpf/fallbacks.h has what is done without these.
  Feature task_pointers{"task-pointers", "a context switch costs more", true};
  Feature task_storage{"task-storage", "threads are kept in a table of fixed size", true};
  Feature cookies{"cookies", "a counted call costs more", true};
  Feature sleeping_reads{"sleeping-reads",
                         "the stack of a wait that has not ended takes longer to get", true};

  std::vector<Feature*> All() {
    return {&calls,         &uprobe_multi,  &user_stacks,  &kernel_unwind, &wait_stacks,
            &parked_stacks, &task_pointers, &task_storage, &cookies,       &sleeping_reads};
  }
};

}  // namespace spind
