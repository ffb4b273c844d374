// How numbers and names are written, in the daemon's findings and in the client's views. These
// functions do not escape a job's text, so their results are not yet safe to print.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/profile/kinds.h"

namespace spind {

std::string Duration(double seconds);
std::string Percent(double part, double whole);
std::string Count(uint64_t count);
std::string Plural(uint64_t count, std::string_view one, std::string_view many = {});
std::string Bytes(double bytes);
// "0-126, 130", or "0, 2, 4, 6 and 60 more".
std::string Ranges(std::vector<uint32_t> numbers, size_t most_pieces = 4);

std::string SignalName(uint32_t signal);
std::string_view FileName(std::string_view path);
// A file's name, or "JIT code".
std::string_view LibraryTitle(std::string_view path);
std::string ShapeText(const v1::Shape& shape);
std::string_view RuntimeTitle(std::string_view name);
// Returns the reason for a wait if there is one, or else the name of the state.
std::string StateText(State state, WaitReason reason);

// Like StateText, but says what the thread waited for if `object` tells: "a pipe from sort 4242".
std::string WaitText(State state, WaitReason reason, const v1::Object* object);

// A C++ function's name and class, with no arguments, template arguments or result.
std::string ShortName(std::string_view name);

// `qualified.name (file.py:LINE)` for Python. Native code has its file and line only where they are
// known and asked for. Label gives a native function's short name, unless that is ambiguous.
std::string WholeLabel(const v1::Frame& frame, bool python_line = true, bool native_line = true);
std::string Label(const v1::Frame& frame, bool python_line = true, bool native_line = true);

}  // namespace spind
