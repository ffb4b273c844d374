#pragma once

#include <string_view>

namespace spind {

// What makes the JIT compiler in a file name its code. Empty if we know of none in that file.
std::string_view SettingOfJitIn(std::string_view file_name);

}  // namespace spind
