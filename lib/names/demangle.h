#pragma once

#include <string>
#include <string_view>

namespace spind {

// A C++ or Fortran symbol as its source spells it. The pieces that a compiler splits a function
// into all get the function's name.
std::string Demangle(std::string_view symbol);

// Drops what is in brackets, and a function's result and qualifiers.
std::string WithoutArguments(std::string_view name);

}  // namespace spind
