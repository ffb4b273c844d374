#include "daemon/collect/samplers.h"

#include <sys/ioctl.h>

#include "daemon/collect/perf_event.h"
#include "daemon/collect/skeleton.h"

namespace spind {
namespace {

Fd OpenTimer(const Programs& programs, Nanos period, int cpu) {
  perf_event_attr attributes{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
  attributes.sample_period = period.count();
  attributes.disabled = 1;
  Fd timer = OpenPerfEvent(attributes, kAnyThread, cpu);
  const int program = bpf_program__fd(programs.skeleton().progs.OnSample);
  if (timer.valid() && ioctl(timer.get(), PERF_EVENT_IOC_SET_BPF, program) != 0) return {};
  return timer;
}

}  // namespace

absl::Status Samplers::Start(int cpu) {
  Timers& timers = timers_[cpu];
  timers.base = std::make_shared<Fd>(OpenTimer(*programs_, kBasePeriod, cpu));
  timers.fast = std::make_shared<Fd>(OpenTimer(*programs_, kRecordingPeriod, cpu));
  if (!timers.fast->valid() && errno == ENODEV) return absl::OkStatus();
  if (!timers.fast->valid() || ioctl(timers.base->get(), PERF_EVENT_IOC_ENABLE, 0) != 0)
    return SystemError("cannot start a sampling timer");
  SwitchFast(timers);
  return absl::OkStatus();
}

// Whenever a perf event is switched on, the kernel may restart the CPU's others a little late.
void Samplers::SwitchFast(const Timers& timers) {
  ioctl(timers.fast->get(), timers.fast_runs ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
  timers.fast_runs ? aligner_->Align(timers.fast, kRecordingPeriod)
                   : aligner_->Align(timers.base, kBasePeriod);
}

void Samplers::SetFastCpus(const CpuMask& cpus) {
  const bool due = Clock::now() - aligned_ > std::chrono::minutes(5);
  if (due) aligned_ = Clock::now();
  for (int cpu = 0; cpu < std::ssize(timers_); ++cpu) {
    Timers& timers = timers_[cpu];
    const bool changed = std::exchange(timers.fast_runs, cpus.Has(cpu)) != cpus.Has(cpu);
    if ((changed || due) && timers.fast->valid()) SwitchFast(timers);
  }
  auto& words = programs_->skeleton().bss->control.fast_cpus;
  for (size_t i = 0; i < std::size(words); ++i)
    words[i] = i < cpus.words().size() ? cpus.words()[i] : 0;
}

}  // namespace spind
