#include "daemon/assemble/message_totals.h"

#include <bit>
#include <cmath>

#include "bpf/abi/calls.h"
#include "daemon/assemble/call_totals.h"
#include "lib/catalog/runtimes.h"

namespace spind {
namespace {

const Module* MpiOf(const Process& process) {
  const auto found = std::ranges::find_if(process.runtimes, [](const auto& module) {
    return RuntimeOf(module->info.runtime()).family == RuntimeFamily::kMpi;
  });
  return found == process.runtimes.end() || process.inherits_mpi ? nullptr : found->get();
}

}  // namespace

bool UsesMpi(const Process& process) { return MpiOf(process) != nullptr; }

void MessageTotals::Add(const Process& process, const std::vector<const ThreadSums*>& threads,
                        Instant end) {
  const int index = processes_++;
  const Module* mpi = MpiOf(process);
  if (mpi == nullptr) return;
  const auto library = std::ranges::find(process.probed, mpi->path, &ProbedLibrary::path);
  if (library == process.probed.end()) return;
  covers_.push_back(
      {index, library->mapped, std::min(end, process.end.value_or(end)),
       std::max(library->debugged_until, library->messages_from.value_or(Instant::max())),
       library->messages_until});
  if (!library->messages_from) return;
  for (const ThreadSums* sums : threads) {
    for (const auto& [key, count] : sums->calls) {
      if (ProbedFunctions()[key.probe_id].message == nullptr) continue;
      Total& total = routines_[key.probe_id];
      total.count.Add(count);
      if (key.shape) {
        const Shape& message = *key.shape;
        total.calls_by_bytes[uint64_t{message[abi::kMessageCount]} *
                             message[abi::kMessageTypeSize]] += count.counted;
      }
    }
  }
}

void MessageTotals::WriteTo(v1::Profile& profile, Instant begin) const {
  constexpr double kLeastShare = 0.5;
  constexpr double kMostBytes = 1e18;
  Nanos loaded{};
  Nanos probed{};
  bool recorded = false;
  for (const Cover& cover : covers_) {
    // No call comes before MPI_Init has returned, and that takes longer than the usual delay.
    const double init_s = profile.processes(cover.process).mpi_from_s();
    const Instant from =
        std::max({begin + FromSeconds(init_s),
                  cover.from + (init_s > 0 ? Nanos(0) : ProbedLibrary::kUsualDelay)});
    if (cover.until <= from || profile.processes(cover.process).launcher()) continue;
    const Instant until = std::min(cover.until, cover.probed_until);
    const Nanos own = until - std::min(until, std::max(from, cover.probed_from));
    loaded += cover.until - from;
    probed += own;
    recorded = recorded || Seconds(own) >= kLeastShare * Seconds(cover.until - from);
  }
  if (!recorded) return;
  const double unprobed = Seconds(loaded) / Seconds(probed);
  for (const auto& [id, total] : routines_) {
    const CallCount& count = total.count;
    const auto counted = static_cast<double>(count.counted);
    const CallEstimate estimate = EstimateCalls(count);
    const double scale = unprobed * (counted + estimate.missed) / std::max(1.0, counted);
    v1::MpiCount& routine = *profile.mutable_mpi()->mutable_detail()->add_counts();
    routine.set_function(std::string(ProbedFunctions()[id].name));
    routine.set_fast_calls(count.fast_calls);
    routine.set_fast_s(count.fast_s);
    v1::MpiCalls& calls = *routine.mutable_calls();
    calls.set_counted(count.counted);
    calls.set_count(std::llround(counted * scale));
    calls.set_estimated(estimate.paused || loaded != probed);
    calls.set_lower_bound(estimate.blind);
    for (const auto& [bytes, some] : total.calls_by_bytes) {
      const int size = static_cast<int>(std::bit_width(bytes));
      routine.mutable_size_calls()->Resize(size + 1, 0);
      routine.mutable_size_bytes()->Resize(size + 1, 0);
      const double all = static_cast<double>(some) * scale;
      (*routine.mutable_size_calls())[size] += std::llround(all);
      (*routine.mutable_size_bytes())[size] +=
          std::llround(std::min(kMostBytes, std::round(all) * static_cast<double>(bytes)));
    }
  }
}

}  // namespace spind
