#pragma once

#include <string>

#include "lib/base/status.h"

namespace spind {

// Whether a file can be made beside `path`. These leave errno set when they fail.
bool CanReplace(const std::string& path);

// A reader finds the old file or the new one, never a part, even after a crash.
bool Replace(const std::string& path, std::string_view bytes);

bool WriteAll(int fd, std::string_view bytes);

// How the name of a file starts while it is being written.
inline constexpr std::string_view kDraftPrefix = ".spind-draft-";

}  // namespace spind
