// Other files that know a stripped file's names.
#pragma once

#include "daemon/reader/elf_file.h"

namespace spind {

// Finds the separate debug file in the places that gdb looks: by build id, or by .gnu_debuglink
// beside `path`. Returns null if no file matches.
std::unique_ptr<ElfFile> OpenDebugFile(const ElfFile& file, const std::string& path);

// The compressed symbol table that Fedora and RHEL leave in .gnu_debugdata.
std::unique_ptr<ElfFile> OpenMiniDebugInfo(const ElfFile& file);

}  // namespace spind
