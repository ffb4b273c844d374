#pragma once

#include <string>

#include "spind/v1/profile.pb.h"

namespace spinctl {

// Lines of `comm;state;root;...;leaf MICROSECONDS`, which sum to the ledger.
std::string FoldedView(const spind::v1::Profile& profile);

}  // namespace spinctl
