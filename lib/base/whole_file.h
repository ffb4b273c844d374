#pragma once

#include <string>

#include "lib/base/status.h"

namespace spind {

// Whether a file can be made beside `path`. All these functions leave errno set when they fail.
bool CanReplace(const std::string& path);

// Replaces a file atomically. Even after a crash, `path` has all the old bytes or all the new ones.
bool Replace(const std::string& path, std::string_view bytes);

bool WriteAll(int fd, std::string_view bytes);

// How the name of a file starts while it is being written.
inline constexpr std::string_view kDraftPrefix = ".spind-draft-";

}  // namespace spind
