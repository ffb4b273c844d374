#pragma once

#include <array>
#include <cstdint>

#include "bpf/abi/abi.h"

namespace spind {

using CpuMask = std::array<uint64_t, abi::kCpuMaskWords>;

}  // namespace spind
