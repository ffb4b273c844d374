#pragma once

#include <map>
#include <string>

#include "lib/base/status.h"

namespace spinctl {

// Reads environment variables such as "A=1 B=2". A value cannot hold a space.
absl::StatusOr<std::map<std::string, std::string>> ParseSettings(const std::string& text);

}  // namespace spinctl
