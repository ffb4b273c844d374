// What a language's runtime does besides running the program: collecting, compiling and so on.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace spind {

struct Overhead {
  std::string_view finding;
  std::string_view subject;
  // Patterns. One is for the start of a native function's name. The other is for the end of
  // "FILE:FUNCTION" in Python.
  std::string_view native;
  std::string_view python;
  // Where the names are common ones, the native function must be in this file.
  std::string_view library;
  // Only time on a CPU counts, because these functions also wait for other things.
  bool only_work = false;
  std::string_view cure;
  // The setting, if any, that says how far the heap grows between collections.
  std::string_view variable;
  uint32_t default_value = 0;
};

// The overhead that all under this function belongs to, or null.
const Overhead* OverheadOfNative(std::string_view library, const std::string& function);
const Overhead* OverheadOfPython(const std::string& file, const std::string& function);

// A stripped interpreter's collector is the largest function that a certain export calls, directly
// or through one other. For such an export, this returns a name for the collector, and otherwise
// "".
std::string_view CollectorStartedBy(std::string_view symbol);

}  // namespace spind
