#include <cpuid.h>
#include <fmt/format.h>

#include "daemon/counters/plan.h"

namespace spind {

std::string NameOfCpu() {
  std::array<uint32_t, 3> vendor{};
  uint32_t signature = 0;
  uint32_t unused = 0;
  __get_cpuid(0, &unused, vendor.data(), &vendor[2], &vendor[1]);
  __get_cpuid(1, &signature, &unused, &unused, &unused);
  const uint32_t base = signature >> 8 & 15;
  return fmt::format("{}-{}-{:X}",
                     std::string_view(reinterpret_cast<const char*>(vendor.data()), sizeof(vendor)),
                     base == 15 ? base + (signature >> 20 & 255) : base,
                     (signature >> 4 & 15) | (signature >> 12 & 0xf0));
}

}  // namespace spind
