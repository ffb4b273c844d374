#include "lib/names/demangle.h"

#include <cxxabi.h>
// Without this, libiberty declares basename otherwise than the C library does.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <algorithm>
#include <memory>

namespace spind {
namespace {

// The demangler recurses, and its output can grow far faster than its input.
constexpr size_t kMaxMangledBytes = 1024;

}  // namespace

std::string Demangle(std::string_view symbol) {
  for (const std::string_view mark :
       {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias", "@"}) {
    if (const size_t at = symbol.find(mark, 1); at != std::string_view::npos)
      symbol = symbol.substr(0, at);
  }
  std::string name(symbol);
  if ((name.starts_with("_Z") || name.starts_with("_R")) && name.size() <= kMaxMangledBytes) {
    // Rust's older names are valid C++ names too, so Rust goes first.
    std::unique_ptr<char, void (*)(void*)> plain(rust_demangle(name.c_str(), DMGL_NO_OPTS), free);
    if (!plain) plain.reset(__cxxabiv1::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr));
    return plain ? plain.get() : name;
  }
  // gfortran's module procedures. Intel's "_mp_" is too common in C names to be sure of.
  constexpr std::string_view kModule = "_MOD_";
  if (const size_t at = name.find(kModule, 2); name.starts_with("__") && at != std::string::npos) {
    return name.substr(2, at - 2) + "::" + name.substr(at + kModule.size());
  }
  return name;
}

std::string WithoutArguments(std::string_view name) {
  constexpr std::string_view kOperator = "operator";
  std::string plain;
  bool had_arguments = false;
  int depth = 0;
  for (size_t i = 0; i < name.size(); ++i) {
    const std::string_view rest = name.substr(i);
    if (depth == 0 && rest.starts_with(kOperator)) {
      const size_t size = std::min(rest.find('(', kOperator.size() + 1), rest.size());
      plain += rest.substr(0, size);
      i += size - 1;
    } else if (rest[0] == '(' || rest[0] == '<' || rest[0] == '[') {
      had_arguments = had_arguments || (depth == 0 && rest[0] == '(' && !rest.starts_with("(anon"));
      // Rust writes a function's type arguments as `refine::<u32>`.
      if (depth == 0 && rest[0] == '<' && plain.ends_with("::")) plain.resize(plain.size() - 2);
      ++depth;
    } else if (depth > 0) {
      depth -= rest[0] == ')' || rest[0] == '>' || rest[0] == ']' ? 1 : 0;
    } else if (rest[0] == ' ') {
      if (!had_arguments) plain.clear();
      if (had_arguments) i = std::min(name.find("::", i), name.size()) - 1;
    } else if (!plain.empty() || rest[0] != ':') {
      plain += rest[0];
    }
  }
  return plain;
}

}  // namespace spind
