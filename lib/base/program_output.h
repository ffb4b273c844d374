#pragma once

#include <string>
#include <vector>

#include "lib/base/status.h"

namespace spind {

// Runs a program on the PATH, with no shell, and returns up to `limit` bytes of what it printed.
// If it is missing, fails or takes longer than `timeout_s`, the error says so.
absl::StatusOr<std::string> OutputOf(std::vector<std::string> command, double timeout_s,
                                     size_t limit = 1 << 20);

}  // namespace spind
