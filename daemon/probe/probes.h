#pragma once

#include <span>

#include "daemon/collect/uprobes.h"
#include "daemon/model/module.h"
#include "lib/catalog/probes.h"

namespace spind {

// A library's functions get their probes in steps. The few essential ones are cheap to attach and
// remove, and the others are not. MPI routines get theirs only while the process is recorded.
enum class Tier { kEssential, kMessages, kOthers };
inline constexpr std::array kTiers = {Tier::kEssential, Tier::kMessages, Tier::kOthers};

// Sorted.
const std::vector<ProbeId>& FunctionsOf(Tier tier);
Tier TierOf(ProbeId probe_id);

// The probes that count `probe_ids`, which must be sorted, in one library of a process.
std::vector<Probe> ProbesFor(const Module& module, std::span<const ProbeId> probe_ids,
                             uint16_t serial, uint8_t library, bool in_window);

}  // namespace spind
