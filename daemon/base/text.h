#pragma once

#include <string>
#include <string_view>

namespace spind {

// A job's bytes as valid UTF-8, which Protocol Buffers insists on. Other bytes become \xNN.
std::string ValidUtf8(std::string_view bytes);

// Like ValidUtf8, but shortened to a length that is ample for a name or a path.
std::string BoundedText(std::string_view bytes);

// Joins NUL-terminated arguments into one command line, quoted for a shell.
std::string JoinArguments(std::string_view arguments);

}  // namespace spind
