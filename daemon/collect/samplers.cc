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
  timers.base = OpenTimer(*programs_, kBasePeriod, cpu);
  timers.fast = OpenTimer(*programs_, kRecordingPeriod, cpu);
  if (!timers.fast.valid() && errno == ENODEV) return absl::OkStatus();
  if (!timers.fast.valid() || ioctl(timers.base.get(), PERF_EVENT_IOC_ENABLE, 0) != 0)
    return SystemError("cannot start a sampling timer");
  if (timers.fast_runs) ioctl(timers.fast.get(), PERF_EVENT_IOC_ENABLE, 0);
  return absl::OkStatus();
}

void Samplers::SetFastCpus(const CpuMask& cpus) {
  for (int cpu = 0; cpu < std::ssize(timers_); ++cpu) {
    const bool wanted = cpus.Has(cpu);
    if (std::exchange(timers_[cpu].fast_runs, wanted) != wanted)
      ioctl(timers_[cpu].fast.get(), wanted ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
  }
  auto& words = programs_->skeleton().bss->control.fast_cpus;
  for (size_t i = 0; i < std::size(words); ++i)
    words[i] = i < cpus.words().size() ? cpus.words()[i] : 0;
}

}  // namespace spind
