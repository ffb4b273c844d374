#pragma once

#include <vector>

#include "lib/base/remote.h"

namespace spind {

inline constexpr size_t kMaxHosts = 1024;

// Parses a list as Slurm writes it, where each entry may end in a port: node[01-16,20]:9517,gpu3.
// Returns each host once, in the order given, and refuses more than `most`.
absl::StatusOr<std::vector<HostPort>> ParseHostList(std::string_view text, size_t most = kMaxHosts);

}  // namespace spind
