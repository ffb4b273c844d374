#pragma once

#include <span>

#include "daemon/collect/uprobes.h"
#include "daemon/model/module.h"
#include "lib/catalog/probes.h"

namespace spind {

// The probes that count `probe_ids`, which must be sorted, in one library of a process.
std::vector<Probe> ProbesFor(const Module& module, std::span<const ProbeId> probe_ids,
                             uint16_t serial, uint8_t library, bool in_window);

}  // namespace spind
