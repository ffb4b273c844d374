#pragma once

#include "daemon/reader/elf_file.h"
#include "spind/internal/reader.pb.h"

namespace spind {

// What a file is: its runtime, the functions to probe, and its Python interpreter.
internal::ModuleInfo InspectFile(ElfFile& file);

}  // namespace spind
