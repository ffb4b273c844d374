#pragma once

#include <array>
#include <filesystem>

#include "lib/base/status.h"

namespace spind {

inline constexpr const char* kPmuFolder = "/sys/bus/event_source/devices";

struct EventCode {
  uint32_t type = 0;
  std::array<uint64_t, 3> config{};
};

// Encodes an event in perf's syntax, `pmu/term=value,.../`, using the layouts in a folder like
// kPmuFolder. Returns kNotFound if this machine lacks the PMU or a term, and kInvalidArgument if
// the text is wrong.
absl::StatusOr<EventCode> EncodeEvent(const std::string& event, const std::filesystem::path& pmus);

}  // namespace spind
