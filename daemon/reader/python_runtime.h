#pragma once

#include "daemon/reader/elf_file.h"
#include "spind/internal/reader.pb.h"

namespace spind {

inline constexpr std::string_view kPythonEvalLoop = "_PyEval_EvalFrameDefault";

// What a walk needs to know about the CPython interpreter in `file`, if there is one.
std::optional<internal::PythonInfo> FindPython(ElfFile& file);

}  // namespace spind
