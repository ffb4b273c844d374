// What `spinctl status` shows.
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "daemon/assemble/profile_builder.h"
#include "daemon/engine/engine.h"

namespace spind {

v1::Status Engine::Status(const Viewer& viewer) {
  collector_.CatchUp();
  v1::Status status;
  status.set_version(SPIND_VERSION);
  utsname system{};
  uname(&system);
  status.set_kernel(system.release);
  status.set_pid(getpid());
  status.set_uptime_s(Seconds(Clock::now() - started_));
  status.set_scope_pid(scope_pid_);
  if (struct stat own{}; stat("/proc/self/ns/pid", &own) == 0) status.set_pid_namespace(own.st_ino);

  absl::flat_hash_set<const Process*> processes;
  for (const Thread* thread : collector_.threads().Live({Target(), viewer})) {
    const Process& process = *thread->process;
    if (processes.insert(&process).second && process.uid != 0 && process.placement &&
        !process.placement->unmatched.empty()) {
      status.set_unmatched_processes(status.unmatched_processes() + 1);
      status.set_unmatched_cgroup(process.placement->unmatched);
    }
    status.set_threads(status.threads() + 1);
  }
  status.set_processes(processes.size());
  status.set_recordings(recordings_.CountFor(viewer));
  status.set_sample_hz(std::round(1 / Seconds(kBasePeriod)));
  status.set_recording_hz(std::round(1 / Seconds(kRecordingPeriod)));
  status.set_history_s(Seconds(history_.span()));
  status.set_history_bytes(history_.bytes());
  status.set_history_limit_bytes(history_.max_bytes());
  status.set_stacks_in_kernel(collector_.samples().stacks_in_kernel());
  status.set_stacks_in_daemon(collector_.samples().stacks_in_daemon());
  for (const Feature* feature : features_.All()) {
    v1::Feature& message = *status.add_features();
    message.set_name(std::string(feature->name));
    message.set_on(feature->on());
    if (!feature->on())
      message.set_detail(fmt::format("{}, so {}", feature->why_off, feature->without));
  }
  *status.mutable_lost() = ToMessage(collector_.losses());
  status.set_host(HostName());
  for (const JobTracker::PartRef& part : jobs_.Visible(viewer))
    status.set_running_jobs(status.running_jobs() + (part->running ? 1 : 0));
  status.set_lost_jobs(jobs_.lost());
  store_.Describe(status);
  return status;
}

}  // namespace spind
