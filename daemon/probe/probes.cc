#include "daemon/probe/probes.h"

#include <algorithm>

namespace spind {
namespace {

// No real library has more than a few spellings of each routine.
constexpr size_t kMaxProbes = 8 * size_t{abi::kMaxRoutines};

uint16_t PackPlaces(const Routine& routine, bool cblas) {
  unsigned packed = 0;
  for (size_t i = 0; i < routine.places.size(); ++i) {
    const int place = routine.places[i] == kNoPlace
                          ? abi::kNoArgument
                          : routine.places[i] + (cblas && routine.takes_layout ? 1 : 0);
    packed |= static_cast<unsigned>(place) << (4 * i);
  }
  return packed;
}

}  // namespace

std::vector<Probe> ProbesFor(const Module& module, std::span<const RoutineId> routines,
                             uint16_t serial, uint8_t library, bool in_window) {
  std::vector<Probe> probes;
  for (const internal::EntryPoint& entry : module.info.entry_points()) {
    if (probes.size() == kMaxProbes) break;
    if (!std::binary_search(routines.begin(), routines.end(), entry.routine())) continue;
    Probe probe{FileOffset{entry.offset()}};
    probe.cookie.fields = {
        .routine = static_cast<RoutineId>(entry.routine()),
        .serial = serial,
        .arguments = PackPlaces(Routines()[entry.routine()], entry.cblas()),
        .flags = static_cast<uint8_t>((entry.cblas() ? 0 : abi::kByReference) |
                                      (entry.wide_integers() ? abi::kWideIntegers : 0) |
                                      (entry.single_stepped() ? abi::kSingleStepped : 0) |
                                      (in_window ? abi::kInWindow : 0)),
        .library = library,
    };
    if (Routines()[entry.routine()].dispatches) {
      probe.cookie.fields.flags |= abi::kDispatch;
      probe.cookie.fields.arguments = module.ShortId();
    }
    probes.push_back(probe);
  }
  return probes;
}

}  // namespace spind
