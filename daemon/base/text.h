#pragma once

#include <string>
#include <string_view>

namespace spind {

// A job's bytes as valid UTF-8, which Protocol Buffers insists on. Other bytes become \xNN.
std::string ValidUtf8(std::string_view bytes);

// The same, cut to a length that is ample for a name or a path.
std::string BoundedText(std::string_view bytes);

// A command line, from arguments that each end with a NUL, as a shell would take it.
std::string JoinArguments(std::string_view arguments);

}  // namespace spind
