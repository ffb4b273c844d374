#include "daemon/resolve/kernel_symbols.h"

#include <algorithm>
#include <charconv>
#include <fstream>

namespace spind {
namespace {

// /proc/kallsyms gives no sizes, and our copy lacks code that was loaded later. So an address gets
// no name if it is further than this from the symbol before it.
constexpr uint64_t kLargestFunction = 64 << 10;

}  // namespace

KernelSymbols KernelSymbols::Read() {
  KernelSymbols symbols;
  std::ifstream list("/proc/kallsyms");
  for (std::string line; std::getline(list, line);) {
    uint64_t address = 0;
    const char* end = line.data() + line.size();
    const char* rest = std::from_chars(line.data(), end, address, 16).ptr;
    if (address == 0 || end - rest < 4 ||
        std::string_view("tTwW").find(rest[1]) == std::string_view::npos)
      continue;
    std::string_view name(rest + 3, end);
    name = name.substr(0, name.find_first_of(".\t"));
    if (name.starts_with("__pfx_")) continue;
    symbols.entries_.push_back({address, static_cast<uint32_t>(symbols.names_.size()),
                                static_cast<uint32_t>(name.size())});
    symbols.names_ += name;
  }
  std::stable_sort(symbols.entries_.begin(), symbols.entries_.end(),
                   [](const Entry& a, const Entry& b) { return a.address < b.address; });
  symbols.entries_.shrink_to_fit();
  symbols.names_.shrink_to_fit();
  return symbols;
}

std::string_view KernelSymbols::NameAt(uint64_t address) const {
  const auto after =
      std::partition_point(entries_.begin(), entries_.end(),
                           [&](const Entry& entry) { return entry.address <= address; });
  if (after == entries_.begin() || address - std::prev(after)->address > kLargestFunction)
    return {};
  return std::string_view(names_).substr(std::prev(after)->name, std::prev(after)->name_bytes);
}

}  // namespace spind
