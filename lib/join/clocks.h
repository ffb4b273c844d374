#pragma once

#include "lib/join/join.h"

namespace spind {

// Moves the profiles' starts, so that what happened at one moment on all nodes has one time.
// Returns a note if a clock is far off, or else nothing.
std::string AlignClocks(std::vector<v1::Profile>& profiles, Alignment alignment);

}  // namespace spind
