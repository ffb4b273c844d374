#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spind {

// The kernel's functions. Their names are given out, and their addresses never.
class KernelSymbols {
 public:
  // Takes a tenth of a second. Empty without the privilege to see addresses.
  static KernelSymbols Read();

  // Empty if it is unknown.
  std::string_view NameAt(uint64_t address) const;

 private:
  struct Entry {
    uint64_t address;
    uint32_t name;
    uint32_t name_bytes;
  };

  std::vector<Entry> entries_;
  std::string names_;
};

}  // namespace spind
