#include "daemon/probe/probes.h"

#include <algorithm>
#include <map>

#include "lib/catalog/runtimes.h"

namespace spind {
namespace {

// No real library has more than a few spellings of each function.
constexpr size_t kMaxProbes = 8 * size_t{abi::kMaxProbeIds};

// A reader's answer may be wrong, so anything out of range becomes no argument.
uint16_t PackArguments(const internal::EntryPoint& entry) {
  unsigned packed = 0;
  for (int i = 0; i < abi::kDimensions; ++i) {
    const unsigned place = i < entry.arguments_size() ? entry.arguments(i) : kNoPlace;
    packed |= std::min<unsigned>(place, abi::kNoArgument) << (4 * i);
  }
  return packed;
}

}  // namespace

Tier TierOf(ProbeId probe_id) {
  if (ProbedFunctions()[probe_id].message != nullptr) return Tier::kMessages;
  return ProbedFunctions()[probe_id].essential ? Tier::kEssential : Tier::kOthers;
}

const std::vector<ProbeId>& FunctionsOf(Tier tier) {
  static const auto kByTier = [] {
    std::map<Tier, std::vector<ProbeId>> by_tier;
    for (size_t id = 1; id < ProbedFunctions().size(); ++id) by_tier[TierOf(id)].push_back(id);
    return by_tier;
  }();
  return kByTier.at(tier);
}

std::vector<Probe> ProbesFor(const Module& module, std::span<const ProbeId> probe_ids,
                             uint16_t serial, uint8_t library, bool in_window) {
  std::vector<Probe> probes;
  for (const internal::EntryPoint& entry : module.info.entry_points()) {
    if (probes.size() == kMaxProbes) break;
    if (!std::binary_search(probe_ids.begin(), probe_ids.end(), entry.probe_id())) continue;
    Probe probe{FileOffset{entry.offset()}};
    probe.cookie.fields = {
        .probe_id = static_cast<ProbeId>(entry.probe_id()),
        .serial = serial,
        .arguments = PackArguments(entry),
        .flags = static_cast<uint8_t>((entry.by_reference() ? abi::kByReference : 0) |
                                      (entry.wide_integers() ? abi::kWideIntegers : 0) |
                                      (entry.single_stepped() ? abi::kSingleStepped : 0) |
                                      (in_window ? abi::kInWindow : 0)),
        .library = library,
    };
    if (ProbedFunctions()[entry.probe_id()].purpose == ProbedFunction::Purpose::kIntervals) {
      probe.cookie.fields.flags |= abi::kDispatch;
      probe.cookie.fields.arguments = module.ShortId();
    }
    if (TierOf(probe.cookie.fields.probe_id) == Tier::kMessages) {
      const TypeSize size = RuntimeOf(module.info.runtime()).type_size;
      probe.cookie.fields.flags |= abi::kMessage |
                                   (size == TypeSize::kInHandle ? abi::kSizeInHandle : 0) |
                                   (size == TypeSize::kInObject ? abi::kSizeInObject : 0);
    }
    probes.push_back(probe);
  }
  return probes;
}

}  // namespace spind
