#pragma once

#include <string>

#include "lib/base/status.h"

namespace spinctl {

// Says now, before any long work, whether WriteWhole can be expected to succeed.
absl::Status CheckWritable(const std::string& path);

// Replaces a file atomically. Devices and pipes are just written to.
absl::Status WriteWhole(const std::string& path, std::string_view bytes);

// Writes to standard output.
absl::Status Print(std::string_view text);

}  // namespace spinctl
