#pragma once

#include "spind/v1/comparison.pb.h"

namespace spinctl {

// Adds how two runs were set up differently. It leaves out whatever is unknown for either.
void AddDifferences(const spind::v1::Profile& a, const spind::v1::Profile& b,
                    spind::v1::Diff& diff);

}  // namespace spinctl
