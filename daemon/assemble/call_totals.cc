#include "daemon/assemble/call_totals.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "daemon/assemble/stack_table.h"

namespace spind {
namespace {

constexpr uint64_t kSamplesForARate = 8;
constexpr int kMaxCallers = 10;

// What a stack says about BLAS.
struct BlasFrames {
  std::set<ProbeId> routines;
  bool in_library = false;  // false for a program with BLAS linked in, which is mostly other code
  const Location* caller = nullptr;
};

BlasFrames FindBlasFrames(const Stack& stack) {
  BlasFrames found;
  const StackNode* outermost = nullptr;
  for (const StackNode* node = stack.get(); node != nullptr; node = node->caller.get()) {
    const Location& location = *node->location;
    if (!location.module || !location.module->info.counts_calls()) continue;
    const bool is_routine = location.name.probe_id() < ProbedFunctions().size() &&
                            ProbedFunctions()[location.name.probe_id()].routine != nullptr;
    if (is_routine) found.routines.insert(location.name.probe_id());
    if (!location.module->info.is_program()) found.in_library = true;
    if (is_routine || !location.module->info.is_program()) outermost = node;
  }
  // Prefer a line of Python as the caller, since the native frames between are only wrappers.
  for (const StackNode* node = outermost == nullptr ? nullptr : outermost->caller.get();
       node != nullptr; node = node->caller.get()) {
    const bool python = node->location->kind == Location::Kind::kPython;
    if (python || found.caller == nullptr) found.caller = node->location.get();
    if (python) break;
  }
  return found;
}

template <typename Messages, typename Size>
void SortLargestFirst(Messages& messages, Size size) {
  std::stable_sort(messages.pointer_begin(), messages.pointer_end(),
                   [&](const auto* a, const auto* b) { return size(*a) > size(*b); });
}

template <typename Message>
void WriteTime(const CallTotals::Total& total, double flops, Message& message) {
  message.set_seconds(total.caller_cpu_s + total.worker_s);
  message.set_elapsed_s(total.elapsed_s);
  if (const double probed_s = total.elapsed_s - total.unprobed_s;
      total.samples >= kSamplesForARate && probed_s > 0) {
    message.set_gflops(flops / probed_s / 1e9);
  }

  std::map<std::string, v1::Caller> callers;
  for (const auto& [location, elapsed_s] : total.callers) {
    const v1::Frame frame = ToFrame(*location);
    v1::Caller& caller = callers[frame.SerializeAsString()];
    *caller.mutable_frame() = frame;
    if (total.elapsed_s > 0)
      caller.set_seconds(caller.seconds() + message.seconds() * elapsed_s / total.elapsed_s);
  }
  for (auto& [key, caller] : callers) *message.add_callers() = std::move(caller);
  SortLargestFirst(*message.mutable_callers(),
                   [](const v1::Caller& caller) { return caller.seconds(); });
  while (message.callers_size() > kMaxCallers) message.mutable_callers()->RemoveLast();
}

}  // namespace

CallEstimate EstimateCalls(const CallCount& count) {
  // Scaling up for this much blind time makes a count at most 25% too high.
  constexpr double kMostBlindShare = 0.2;
  const bool paused = count.paused_s > 0 || count.estimated > 0;
  const bool blind = paused && count.blind_s >= kMostBlindShare * count.paused_s;
  return {blind || count.estimated == 0
              ? count.estimated
              : count.estimated * count.paused_s / (count.paused_s - count.blind_s),
          paused, blind};
}

CallTotals::Coverage CallTotals::Coverage::Of(const Process& process,
                                              const std::vector<const ThreadSums*>& threads,
                                              Instant begin) {
  Coverage coverage;
  for (const ProbedLibrary& library : process.probed) {
    if (!library.counts_calls) continue;
    coverage.has_blas = true;
    if (library.MissesAllAfter(begin)) coverage.misses_all = true;
    if (library.MissesUncommonAfter(begin)) coverage.misses_uncommon = true;
  }
  Nanos cpu(1);
  Nanos life(1);
  for (const ThreadSums* sums : threads) {
    cpu += sums->time[abi::kOnCpu];
    life = std::max(life, std::accumulate(sums->time.begin(), sums->time.end(), Nanos(0)));
  }
  coverage.busy_cpus = Seconds(cpu) / Seconds(life);
  return coverage;
}

void CallTotals::Add(const ThreadSums& sums, const std::vector<Share>& shares,
                     const Coverage& coverage) {
  misses_all_ = misses_all_ || coverage.misses_all;
  misses_uncommon_ = misses_uncommon_ || coverage.misses_uncommon;
  bool makes_calls = false;
  for (const auto& [key, count] : sums.calls) {
    if (ProbedFunctions()[key.probe_id].routine == nullptr) continue;
    makes_calls = true;
    RoutineTotal& total = routines_[key.probe_id];
    total.paused = total.paused || count.paused_s > 0 || count.estimated > 0;
    total.all.count.Add({count.counted, count.estimated, coverage.busy_cpus * count.paused_s,
                         coverage.busy_cpus * count.blind_s});
    if (key.shape) total.shapes[*key.shape].count.counted += count.counted;
  }
  for (const Share& share : shares) {
    if (coverage.has_blas || share.context->call.probe_id != 0) AddTime(share, makes_calls);
  }
}

void CallTotals::AddTime(const Share& share, bool makes_calls) {
  const SampleContext& context = *share.context;
  const bool probed = context.call.probe_id != 0;
  BlasFrames frames = FindBlasFrames(context.stack);
  const bool on_cpu = share.bucket == abi::kOnCpu;
  // An entry point that ends in a tail call leaves no frame, so we add the routine from its probe.
  if (context.own_call && frames.in_library) frames.routines.insert(context.call.probe_id);
  const bool serves = probed && frames.routines.empty() && frames.in_library && !makes_calls &&
                      on_cpu && share.activity.spin_kind != SpinKind::kIdle;
  if (serves) frames.routines.insert(context.call.probe_id);

  const auto add = [&](Total& total) {
    if (serves) {
      total.worker_s += share.seconds;
      return;
    }
    total.elapsed_s += share.seconds;
    total.unprobed_s += probed ? 0 : share.seconds;
    total.samples += probed ? share.samples : 0;
    if (on_cpu) total.caller_cpu_s += share.seconds;
    if (frames.caller != nullptr) total.callers[frames.caller] += share.seconds;
  };
  for (const ProbeId routine : frames.routines) {
    add(routines_[routine].all);
    if (routine == context.call.probe_id && context.call.shape && (serves || context.own_call)) {
      add(routines_[routine].shapes[*context.call.shape]);
    }
  }
}

void CallTotals::WriteTo(v1::Profile& profile) const {
  const auto size = [](const auto& message) {
    return std::pair(message.seconds(), message.count());
  };
  for (const auto& [id, total] : routines_) {
    const Routine& routine = *ProbedFunctions()[id].routine;
    const CallCount& count = total.all.count;
    v1::Call& call = *profile.add_calls();
    call.set_routine(routine.name);
    call.set_counted(count.counted);
    const CallEstimate estimate = EstimateCalls(count);
    const bool blind = estimate.blind || (total.paused && !estimate.paused);
    call.set_count(count.counted + std::llround(estimate.missed));
    call.set_estimated(total.paused);
    // The time of a routine may then include calls that are missing from its count.
    const bool no_rate = blind || (misses_uncommon_ && !routine.essential);
    call.set_lower_bound(no_rate || misses_all_ || call.count() == 0);
    // We assume that uncounted calls had the same shapes as counted ones.
    const double scale = static_cast<double>(call.count()) /
                         static_cast<double>(std::max<uint64_t>(1, count.counted));
    double all_flops = 0;
    bool all_known = true;
    for (const auto& [dimensions, part] : total.shapes) {
      v1::Shape& shape = *call.add_shapes();
      shape.set_m(dimensions[0]);
      shape.set_n(dimensions[1]);
      shape.set_k(dimensions[2]);
      shape.set_count(std::llround(static_cast<double>(part.count.counted) * scale));
      const std::optional<double> each = routine.Flops(dimensions);
      shape.set_flops(each.value_or(0));
      const double flops = each.value_or(0) * static_cast<double>(shape.count());
      // While the probes are paused, samples get the shape of the last counted call. The rate of
      // each shape would then be wrong, so only the routine gets a rate.
      WriteTime(part, no_rate || (call.estimated() && total.shapes.size() > 1) ? 0 : flops, shape);
      all_flops += flops;
      all_known = all_known && each.has_value();
    }
    WriteTime(total.all, all_known && !no_rate ? all_flops : 0, call);
    call.set_worker_s(total.all.worker_s);
    SortLargestFirst(*call.mutable_shapes(), size);
  }
  SortLargestFirst(*profile.mutable_calls(), size);
}

}  // namespace spind
