#include "daemon/collect/samplers.h"

#include <sys/ioctl.h>

#include "daemon/collect/perf_event.h"
#include "daemon/collect/skeleton.h"

namespace spind {
namespace {

absl::Status AddTimer(std::vector<Fd>& timers, int program, Nanos period, pid_t tid, int cpu) {
  perf_event_attr attributes{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
  attributes.sample_period = period.count();
  attributes.inherit = tid == kAnyThread ? 0 : 1;
  attributes.disabled = 1;
  Fd timer = OpenPerfEvent(attributes, tid, cpu);
  if (!timer.valid() && (errno == ENODEV || errno == ESRCH)) return absl::OkStatus();
  if (!timer.valid() || ioctl(timer.get(), PERF_EVENT_IOC_SET_BPF, program) != 0 ||
      ioctl(timer.get(), PERF_EVENT_IOC_ENABLE, 0) != 0) {
    return SystemError("cannot start a sampling timer");
  }
  timers.push_back(std::move(timer));
  return absl::OkStatus();
}

int SampleProgram(const Programs& programs) {
  return bpf_program__fd(programs.skeleton().progs.OnSample);
}

}  // namespace

absl::StatusOr<std::vector<Fd>> SampleEveryCpu(const Programs& programs) {
  std::vector<Fd> timers;
  for (int cpu = 0; cpu < PossibleCpus(); ++cpu) {
    RETURN_IF_ERROR(AddTimer(timers, SampleProgram(programs), kBasePeriod, kAnyThread, cpu));
  }
  return timers;
}

FastSampler::FastSampler(const Programs& programs) : program_(SampleProgram(programs)) {}

absl::StatusOr<std::vector<Fd>> FastSampler::Follow(const std::vector<pid_t>& tids,
                                                    uint64_t recording) const {
  // A thread may get a timer of its own and inherit another, so each has its own period too.
  constexpr uint64_t kDistinctPeriods = 4096;
  uint64_t mark = recording * 1021;
  std::vector<Fd> timers;
  for (const pid_t tid : tids) {
    const Nanos period = kRecordingPeriod + Nanos(mark++ % kDistinctPeriods);
    RETURN_IF_ERROR(AddTimer(timers, program_, period, tid, kAnyCpu));
  }
  return timers;
}

}  // namespace spind
