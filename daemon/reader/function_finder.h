#pragma once

#include "daemon/reader/symbol_table.h"
#include "spind/internal/reader.pb.h"

namespace spind {

// Finds the functions that each pattern names, and the places at which to probe them. `path` is
// where to look for a separate debug file.
void FindFunctions(ElfFile& file, const std::string& path, const internal::Patterns& patterns,
                   internal::Reply& reply);

}  // namespace spind
