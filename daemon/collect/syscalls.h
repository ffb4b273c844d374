#pragma once

#include "bpf/abi/ledger.h"

namespace spind {

// Says, for each system call of this architecture, what it means to fall asleep in it.
void ClassifySyscalls(abi::Settings& settings);

}  // namespace spind
