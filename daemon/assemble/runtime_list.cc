#include "daemon/assemble/runtime_list.h"

#include <cmath>

#include "bpf/abi/calls.h"
#include "daemon/base/text.h"
#include "lib/catalog/runtimes.h"
#include "lib/profile/sums.h"

namespace spind {
namespace {

bool IsDispatcher(uint32_t id) {
  return id < ProbedFunctions().size() &&
         ProbedFunctions()[id].purpose == ProbedFunction::Purpose::kIntervals;
}

double MiddleOf(uint32_t interval_class) {
  return std::ldexp(1.125 + (interval_class % 4) / 4.0, static_cast<int>(interval_class / 4)) *
         1e-9;
}

void AddDispatches(const Module& module, const std::vector<const ThreadSums*>& threads,
                   v1::Runtime& runtime) {
  std::map<uint32_t, double> counts;
  std::map<ProbeId, double> missed;
  std::map<ProbeId, std::pair<double, double>> quick;  // quick dispatches: this library's, and all
  const auto is_quick = [](uint32_t interval) {
    return interval != 0 && MiddleOf(interval) < 1.0 / double{abi::kDispatchesPerSecond};
  };
  for (const ThreadSums* sums : threads) {
    for (const auto& [key, count] : sums->calls) {
      if (!IsDispatcher(key.probe_id)) continue;
      missed[key.probe_id] += count.estimated;
      if (!key.shape) continue;
      const uint32_t interval = (*key.shape)[abi::kDispatchInterval];
      const bool own = (*key.shape)[abi::kDispatchLibrary] == module.ShortId();
      const auto counted = static_cast<double>(count.counted);
      if (own) counts[interval] += counted;
      if (is_quick(interval)) quick[key.probe_id].second += counted;
      if (is_quick(interval) && own) quick[key.probe_id].first += counted;
    }
  }
  // The governor pauses a probe only when dispatches come quickly, so we assume that the missed
  // dispatches were quick ones.
  double seen = 0;
  double unseen = 0;
  for (const auto& [probe_id, parts] : quick) {
    seen += parts.first;
    unseen += missed[probe_id] * parts.first / parts.second;
  }
  for (const auto& [interval, counted] : counts) {
    const auto count = std::llround(counted * (is_quick(interval) ? 1 + unseen / seen : 1));
    runtime.set_dispatches(runtime.dispatches() + count);
    if (interval == 0) continue;
    v1::Interval& entry = *runtime.add_intervals();
    entry.set_seconds(MiddleOf(interval));
    entry.set_count(count);
  }
}

bool CountsDispatches(const Process& process, const Module& module) {
  const auto& entries = module.info.entry_points();
  return std::any_of(entries.begin(), entries.end(),
                     [](const auto& entry) { return IsDispatcher(entry.probe_id()); }) &&
         std::any_of(process.probed.begin(), process.probed.end(), [&](const ProbedLibrary& one) {
           return one.path == module.path && one.counted_from && one.error.empty() &&
                  one.debugged_until != Instant::max();
         });
}

}  // namespace

void AddRuntimes(const Process& process, const v1::Process& message,
                 const std::vector<const ThreadSums*>& threads, v1::Profile& profile) {
  std::map<std::pair<std::string_view, std::string_view>, v1::Runtime*> copies;
  for (const auto& module : process.runtimes) {
    const Runtime& known = RuntimeOf(module->info.runtime());
    v1::Runtime*& runtime =
        copies[{known.name, known.in_parts ? std::string_view() : module->path}];
    if (runtime == nullptr) {
      runtime = profile.add_runtimes();
      runtime->set_pid(process.pid);
      runtime->set_name(std::string(known.name));
      runtime->set_library(module->path);
      for (const auto& [name, value] : message.settings()) {
        if (Obeys(known, name)) (*runtime->mutable_settings())[name] = value;
      }
    }
    if (runtime->version().empty()) runtime->set_version(BoundedText(module->info.version()));
    if (runtime->threading().empty()) runtime->set_threading(BoundedText(module->info.threading()));
    AddSpinOf(message, module->path, *runtime);
    if (!CountsDispatches(process, *module)) continue;
    runtime->set_dispatches_known(true);
    AddDispatches(*module, threads, *runtime);
  }
}

}  // namespace spind
