#pragma once

#include "spind/v1/comparison.pb.h"

namespace spinctl {

spind::v1::Diff Compare(const spind::v1::Profile& a, const spind::v1::Profile& b);

}  // namespace spinctl
