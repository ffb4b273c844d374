#pragma once

#include <string_view>
#include <vector>

#include "spind/internal/reader.pb.h"

namespace spind {

std::string NameOfJitSymbol(std::string_view symbol);

// The name of a JIT's code at each address, from the bytes of a perf map or a jitdump file. The
// file may end in the middle of an entry, and a later entry replaces an earlier one.
std::vector<internal::Name> NamesFromJitFile(std::string_view bytes,
                                             const std::vector<uint64_t>& addresses);

}  // namespace spind
