#pragma once

#include "spind/v1/profile.pb.h"

namespace spind {

// For each library that lacks many names, notes the Debian package that installed it, if any.
void NamePackages(v1::Profile& profile);

}  // namespace spind
