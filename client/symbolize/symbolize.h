#pragma once

#include "lib/base/status.h"
#include "spind/v1/profile.pb.h"

namespace spinctl {

// What came of one file's functions that had no names.
struct Naming {
  std::string library;
  std::string build_id;
  std::string source;  // the debug file; empty if none was found
  size_t functions = 0;
  size_t named = 0;
};

// Names what it can in a profile. It finds debug files by build id: among `places`, which are files
// and folders, in the system's folder for them, and through debuginfod.
absl::StatusOr<std::vector<Naming>> AddNames(const std::vector<std::string>& places,
                                             spind::v1::Profile& profile);

}  // namespace spinctl
