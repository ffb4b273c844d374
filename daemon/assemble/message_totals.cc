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
                        Instant begin, Instant end) {
  const Module* mpi = MpiOf(process);
  if (mpi == nullptr) return;
  const auto library = std::ranges::find(process.probed, mpi->path, &ProbedLibrary::path);
  if (library == process.probed.end()) return;
  const Instant from = std::max(begin, library->mapped);
  const Instant until = std::min(end, process.end.value_or(end));
  if (until <= from) return;
  loaded_ += until - from;
  if (!library->messages_from || library->debugged_until > from) return;
  // No program gets through MPI_Init in the usual delay.
  const bool in_time = *library->messages_from <= library->mapped + ProbedLibrary::kUsualDelay;
  const Nanos probed =
      std::max(Nanos(0), std::min(until, library->messages_until) -
                             (in_time ? from : std::max(from, *library->messages_from)));
  probed_ += probed;
  best_share_ = std::max(best_share_, Seconds(probed) / Seconds(until - from));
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

void MessageTotals::WriteTo(v1::Profile& profile) const {
  constexpr double kLeastShare = 0.5;
  constexpr double kMostBytes = 1e18;
  if (best_share_ < kLeastShare) return;
  const double unprobed = Seconds(loaded_) / Seconds(probed_);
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
    calls.set_estimated(estimate.paused || loaded_ != probed_);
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
