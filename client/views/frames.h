#pragma once

#include <string>

#include "spind/v1/profile.pb.h"

namespace spinctl {

// `qualified.name (file.py:LINE)` for Python. Native code has its file and line only where they are
// known and asked for. The result is the job's text, and not yet printable.
std::string Label(const spind::v1::Frame& frame, bool python_line = true, bool native_line = true);

}  // namespace spinctl
