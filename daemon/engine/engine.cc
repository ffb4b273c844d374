#include "daemon/engine/engine.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "daemon/base/text.h"
#include "daemon/collect/machine.h"

namespace spind {
namespace {

v1::Machine DescribeMachine() {
  const Machine machine = Machine::Measure();
  v1::Machine message;
  message.set_cpus(sysconf(_SC_NPROCESSORS_ONLN));
  message.set_vectors(machine.vectors);
  message.set_tick_hz(machine.tick_hz);
  message.set_pause_s(machine.pause_s);
  message.set_fast_blas(machine.fast_blas);
  message.set_model(ValidUtf8(machine.model));
  return message;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(EventLoop& loop, const EngineOptions& options,
                                                      JobStore& store) {
  auto features = ProbeFeatures(options.disabled_features);
  RETURN_IF_ERROR(features.status());
  if (const std::string note = CpuLimitNote(PresentCpus()); !note.empty()) spdlog::warn(note);
  auto plan = CounterPlan::Load(options.events_file);
  RETURN_IF_ERROR(plan.status());
  auto kernel = KernelSide::Open(options.scope_pid, *features);
  RETURN_IF_ERROR(kernel.status());
  auto engine = std::make_unique<Engine>(loop, options, *features, *std::move(kernel),
                                         *std::move(plan), store);
  RETURN_IF_ERROR(engine->collector_.Adopt(options.scope_pid != 0));
  engine->cuts_.Start();

  // Look up a process that must exist, to check that we translate process ids correctly.
  if (options.scope_pid != 0 && !engine->collector_.threads().Find(options.scope_pid)) {
    return absl::NotFoundError(fmt::format(
        "--scope-pid: no process {} is running. Give the id of a running process, not of a thread",
        options.scope_pid));
  }
  if (options.scope_pid == 0 && !engine->collector_.threads().Find(getpid())) {
    return absl::InternalError(
        "the daemon cannot find its own process, so it cannot trust this kernel");
  }
  return engine;
}

Engine::Engine(EventLoop& loop, const EngineOptions& options, const Features& features,
               KernelSide kernel, CounterPlan plan, JobStore& store)
    : scope_pid_(options.scope_pid),
      features_(features),
      store_(store),
      collector_(loop, std::move(kernel), features, CutScheduler::kMaxStackBytes,
                 options.job_cgroups),
      history_(options.history_mb << 20),
      cuts_(loop, collector_, history_),
      targets_(collector_, cuts_, history_, jobs_, options.scope_pid),
      counters_(loop, collector_.threads(), std::move(plan), options.counter_mode()),
      queries_(loop, collector_, cuts_, history_, jobs_, targets_, counters_,
               {DescribeMachine(), features, PresentCpus()}),
      recordings_(cuts_, collector_.threads(), counters_, queries_, {}),
      job_saver_(loop, cuts_, jobs_, queries_, options.keeps_meters ? &meters_ : nullptr,
                 std::bind_front(&JobStore::Put, &store)) {
  if (options.follows_jobs) cuts_.OnSlice(std::bind_front(&JobTracker::Add, &jobs_));
  if (options.keeps_meters) cuts_.OnSlice(std::bind_front(&Meters::Add, &meters_));
  cuts_.OnTick([this] { counters_.Sweep(); });
}

}  // namespace spind
