#include "daemon/reader/demangle.h"

#include <cxxabi.h>
#include <re2/re2.h>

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
  if (name.starts_with("_Z") && name.size() <= kMaxMangledBytes) {
    const std::unique_ptr<char, void (*)(void*)> plain(
        __cxxabiv1::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), free);
    // Rust ends each name with a hash.
    static const RE2 kHash("::h[0-9a-f]{16}$");
    if (plain) RE2::Replace(&(name = plain.get()), kHash, "");
    return name;
  }
  // gfortran's module procedures. Intel's "_mp_" is too common in C names to be sure of.
  constexpr std::string_view kModule = "_MOD_";
  if (const size_t at = name.find(kModule, 2); name.starts_with("__") && at != std::string::npos) {
    return name.substr(2, at - 2) + "::" + name.substr(at + kModule.size());
  }
  return name;
}

}  // namespace spind
