#include "daemon/serve/job_metrics.h"

#include "absl/strings/str_join.h"
#include "daemon/base/types.h"
#include "lib/catalog/job_facts.h"

namespace spind {
namespace {

std::string SettingsOf(const v1::Finding& finding) {
  const std::map<std::string, std::string> sorted(finding.env().begin(), finding.env().end());
  return absl::StrJoin(sorted, " ", absl::PairFormatter("="));
}

}  // namespace

void JobMetrics::AddInfo(const v1::Job& job, const std::string& user, Families& families) const {
  families.Add("job_info", "What the scheduler says about the job.",
               {{"jobid", job.id()},
                {"user", user},
                {"uid", std::to_string(job.uid())},
                {"scheduler", job.scheduler()},
                {"name", with_names_ ? job.name() : ""},
                {"account", with_names_ ? job.account() : ""},
                {"partition", job.partition()},
                {"array_id", job.array_id()},
                {"array_task", job.array_task()},
                {"node_name", job.node()},
                {"node_list", job.node_list()},
                {"cpus_per_node", job.cpus_per_node()}},
               job.running() ? 1 : 0);
}

void JobMetrics::Add(const v1::JobList& list, Families& families) {
  constexpr int kMostJobs = 4096;
  // Each run of the daemon has a series of its own, so Prometheus remembers the gaps between them.
  if (watched_since_.empty()) watched_since_ = std::to_string(list.known_since_unix_s());
  families.Add("jobs_watched_timestamp_seconds", "The node has seen every job from `since` to now.",
               {{"host", list.host()}, {"since", watched_since_}}, UnixSeconds(Clock::now()));
  std::map<JobKey, std::set<Advice>> shown;
  std::set<std::pair<std::string, uint32_t>> ids;
  for (const v1::JobSummary& summary : list.jobs()) {
    const v1::Job& job = summary.job();
    if (std::ssize(shown) == kMostJobs || !ids.emplace(job.id(), job.uid()).second) continue;
    const std::string user = job.user().empty() ? std::to_string(job.uid()) : job.user();
    const auto with = [&](Labels more) {
      more.insert(more.begin(), {{"jobid", job.id()}, {"user", user}});
      return more;
    };
    AddInfo(job, user, families);
    const v1::Allocation& allocation = summary.allocation();
    const uint32_t all_cpus = CpusOfJob(job.cpus_per_node());
    for (const auto& [use, seconds] :
         {std::pair("given", allocation.given_s()),
          {"work", allocation.work_s()},
          {"spin", allocation.spin_s()},
          {"given_all_nodes", std::max(all_cpus, allocation.cpus()) * allocation.seconds()}})
      families.Add("job_cpu_seconds", "The job's core-seconds so far.", with({{"use", use}}),
                   seconds);
    families.Add("job_start_timestamp_seconds", "When the job began on this node.", with({}),
                 summary.start_unix_s());
    families.Add("job_end_timestamp_seconds", "When the job was last seen on this node.", with({}),
                 summary.end_unix_s());
    std::map<Advice, double> recoverable;
    for (const Advice& advice : shown_[KeyOf(job)]) recoverable[advice] = 0;
    for (const v1::Finding& finding : summary.findings())
      recoverable[{finding.id(), SettingsOf(finding), with_names_ ? finding.library() : ""}] +=
          finding.recoverable_s();
    std::set<Advice>& own = shown[KeyOf(job)];
    for (const auto& [advice, seconds] : recoverable) {
      own.insert(advice);
      families.Add("job_recoverable_cpu_seconds",
                   "Estimated core-seconds that this finding could win back, and no other does.",
                   with({{"finding", advice[0]}, {"settings", advice[1]}, {"library", advice[2]}}),
                   seconds);
    }
  }
  shown_ = std::move(shown);
}

}  // namespace spind
