#include "daemon/serve/metrics.h"

#include <sys/resource.h>

#include <sstream>

#include "daemon/base/users.h"
#include "daemon/serve/job_answers.h"

namespace spind {
namespace {

void AddMeter(const Meters::Key& key, const Meters::Meter& meter, Families& families) {
  std::string user = key.second ? NameOfUser(*key.second) : Meters::kOthers;
  if (user.empty()) user = std::to_string(*key.second);
  const auto with = [&](Labels more) {
    more.insert(more.begin(), {{"jobid", key.first.empty() ? "none" : key.first}, {"user", user}});
    return more;
  };
  for (const auto& [state, seconds] : {std::pair("work", meter.work_s),
                                       {"spin", meter.spin_s},
                                       {"runqueue", meter.runqueue_s},
                                       {"blocked", meter.blocked_s}})
    families.Add("thread_seconds_total", "Time of all threads in each state.",
                 with({{"state", state}}), seconds);
  families.Add(
      "unknown_seconds_total",
      "CPU time with no sample, whose split is estimated, or in unread code, which counts as work.",
      with({}), meter.unknown_s);
  families.Add("tracing_seconds_total",
               "CPU time that spind's probes and stacks took from the job.", with({}),
               meter.tracing_s);
  for (const auto& [runtime, seconds] : meter.spin)
    families.Add("spin_seconds_total", "Busy-waiting, by the runtime that does it.",
                 with({{"runtime", runtime}}), seconds);
  for (const auto& [routine, calls] : meter.calls) {
    const Labels labels = with({{"routine", routine}});
    families.Add("blas_calls_total", "BLAS and LAPACK calls, the estimated ones included.", labels,
                 calls.counted + calls.estimated);
    families.Add("blas_estimated_calls_total", "Calls that came too fast to count.", labels,
                 calls.estimated);
    families.Add("blas_flops_total", "Operations of those calls whose shape settles them.", labels,
                 calls.flops);
  }
  for (const auto& [id, cost] : meter.findings) {
    families.Add("finding_cpu_seconds",
                 "Estimated CPU time wasted, as of the job's last diagnosis.",
                 with({{"finding", id}}), cost.first);
    families.Add("finding_wall_seconds",
                 "Estimated wall time lost, as of the job's last diagnosis.",
                 with({{"finding", id}}), cost.second);
  }
}

void AddDaemon(const v1::Status& status, uint64_t refused, Families& families) {
  const v1::Lost& lost = status.lost();
  for (const auto& [what, count] : {std::pair("threads", lost.threads()),
                                    {"events", lost.events()},
                                    {"samples", lost.samples()},
                                    {"calls", lost.calls()},
                                    {"mappings", lost.mappings()},
                                    {"jobs", status.lost_jobs()}})
    families.Add("lost_total", "What the daemon had to drop.", {{"what", what}}, count);
  families.Add("refused_calls_total", "Calls refused for a caller's limits.", {}, refused);
  families.Add("info", "The daemon's version.", {{"version", status.version()}}, 1);
  for (const v1::Feature& feature : status.features())
    families.Add("feature_on", "Whether a kernel feature is in use.", {{"feature", feature.name()}},
                 feature.on() ? 1 : 0);
  families.Add("running_jobs", "Jobs that have a process on the node.", {}, status.running_jobs());
  families.Add("history_bytes", "Memory that the history takes.", {}, status.history_bytes());
  families.Add("saved_bytes", "The size of the saved jobs.", {}, status.saved_bytes());
  families.Add("save_failing", "Whether the last attempt to save a job failed.", {},
               status.save_error().empty() ? 0 : 1);
  families.Add("tls_failing", "Whether the files in the TLS folder cannot be used.", {},
               status.tls_error().empty() ? 0 : 1);
  if (status.certificate_expires_unix_s() > 0)
    families.Add("certificate_expiry_timestamp_seconds",
                 "When the certificate in use, or its authority's, expires.", {},
                 status.certificate_expires_unix_s());

  double cpu_s = 0;
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage{};
    getrusage(who, &usage);
    for (const timeval& time : {usage.ru_utime, usage.ru_stime})
      cpu_s += time.tv_sec + time.tv_usec / 1e6;
  }
  families.Add("daemon_cpu_seconds_total",
               "CPU time of the daemon, and of its readers once they end.", {}, cpu_s);
  std::istringstream pages(ReadFile("/proc/self/statm", 256).value_or(""));
  if (double size = 0, resident = 0; pages >> size >> resident)
    families.Add("daemon_resident_bytes", "The daemon's resident set.", {},
                 resident * getpagesize());
}

}  // namespace

absl::StatusOr<std::string> Metrics::Text() {
  using Reading = std::pair<v1::Status, std::map<Meters::Key, Meters::Meter>>;
  auto reading = proxy_.Call<Reading>([](Engine& engine) {
    return Reading(engine.Status(Viewer::Everyone()), engine.meters().all());
  });
  RETURN_IF_ERROR(reading.status());
  Families families;
  for (const auto& [key, meter] : reading->second) AddMeter(key, meter, families);
  const auto jobs = RecentJobs(proxy_, store_, JobMetrics::kShownForS);
  RETURN_IF_ERROR(jobs.status());
  jobs_.Add(*jobs, families);
  if (tls_ != nullptr) tls_->Describe(reading->first);
  AddDaemon(reading->first, limiter_.refused(), families);
  return families.Text();
}

}  // namespace spind
