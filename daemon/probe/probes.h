#pragma once

#include <span>

#include "daemon/collect/uprobes.h"
#include "daemon/model/module.h"
#include "lib/catalog/routines.h"

namespace spind {

// The probes that count `routines`, which must be sorted, in one library of a process.
std::vector<Probe> ProbesFor(const Module& module, std::span<const RoutineId> routines,
                             uint16_t serial, uint8_t library, bool in_window);

}  // namespace spind
