#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spind {

// The kernel's functions. We give out their names, but never their addresses.
class KernelSymbols {
 public:
  // Takes a tenth of a second. Empty without the privilege to see addresses.
  static KernelSymbols Read();

  // Returns an empty name if no known function holds `address`.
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
