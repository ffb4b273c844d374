// Whether spind can work on this host at all. Each error names the cause and the cure.
#pragma once

#include <optional>

#include "lib/base/status.h"

namespace spind {

// Fails for no BTF, lockdown, no privileges, or another namespace's /proc.
absl::Status CheckHost();

// What may make the kernel refuse a process that has the privileges to trace.
struct Restrictions {
  static Restrictions OfThisProcess();

  bool selinux_enforces = false;
  std::optional<uint64_t> locked_bytes;  // the limit, if there is one
};

// Rewords the failure of a system call that gave `error`.
absl::Status ExplainRefusal(std::string_view what, int error,
                            const Restrictions& restrictions = Restrictions::OfThisProcess());

}  // namespace spind
