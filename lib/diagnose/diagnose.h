#pragma once

#include "spind/v1/profile.pb.h"

namespace spind {

// Adds the findings to a profile that has its stacks and has been analysed. It needs no kernel.
void Diagnose(v1::Profile& profile);

}  // namespace spind
