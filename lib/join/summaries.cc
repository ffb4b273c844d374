#include "lib/join/join.h"
#include "lib/profile/stacks.h"
#include "lib/profile/sums.h"
#include "lib/profile/verdict.h"

namespace spind {

v1::JobSummary Summarise(const v1::Profile& profile) {
  v1::JobSummary summary;
  *summary.mutable_job() = profile.job();
  summary.set_command(profile.command());
  summary.set_start_unix_s(profile.start_unix_s());
  summary.set_end_unix_s(profile.start_unix_s() + profile.wall_s());
  *summary.mutable_time() = profile.time();
  for (const v1::Finding& finding : profile.findings())
    (*summary.add_findings() = finding).clear_evidence();
  summary.add_hosts(profile.host());
  return summary;
}

void AddFindings(Findings& sum, const Findings& more, bool at_the_same_time) {
  for (const v1::Finding& finding : more) {
    const auto same = std::find_if(
        sum.begin(), sum.end(), [&](const v1::Finding& one) { return one.id() == finding.id(); });
    if (same == sum.end()) {
      *sum.Add() = finding;
      continue;
    }
    same->set_cpu_s(same->cpu_s() + finding.cpu_s());
    same->set_wall_s(at_the_same_time ? std::max(same->wall_s(), finding.wall_s())
                                      : same->wall_s() + finding.wall_s());
  }
  std::stable_sort(sum.pointer_begin(), sum.pointer_end(), [](const auto* a, const auto* b) {
    return std::pair(a->id() == kStuck, a->cpu_s() + a->wall_s()) >
           std::pair(b->id() == kStuck, b->cpu_s() + b->wall_s());
  });
}

void JoinSummaries(v1::JobList& list) {
  std::map<JobKey, v1::JobSummary> jobs;
  for (v1::JobSummary& more : *list.mutable_jobs()) {
    const auto [entry, is_new] = jobs.try_emplace(KeyOf(more.job()), more);
    if (is_new) continue;
    v1::JobSummary& sum = entry->second;
    const bool same_node = !more.hosts().empty() &&
                           std::count(sum.hosts().begin(), sum.hosts().end(), more.hosts(0)) > 0;
    if (!same_node) sum.mutable_hosts()->MergeFrom(more.hosts());
    if (CpuSeconds(more.time()) > CpuSeconds(sum.time())) sum.set_command(more.command());
    sum.mutable_job()->set_running(sum.job().running() || more.job().running());
    sum.set_start_unix_s(std::min(sum.start_unix_s(), more.start_unix_s()));
    sum.set_end_unix_s(std::max(sum.end_unix_s(), more.end_unix_s()));
    Add(*sum.mutable_time(), more.time());
    // A job that has gone on was not stuck.
    if (same_node && sum.hosts_size() == 1 && !sum.findings().empty() &&
        sum.findings(0).id() == kStuck)
      sum.mutable_findings()->DeleteSubrange(0, 1);
    AddFindings(*sum.mutable_findings(), more.findings(), !same_node);
  }
  list.clear_jobs();
  for (auto& [key, summary] : jobs) *list.add_jobs() = std::move(summary);
  std::stable_sort(list.mutable_jobs()->pointer_begin(), list.mutable_jobs()->pointer_end(),
                   [](const auto* a, const auto* b) {
                     return std::pair(a->time().spin_s(), a->end_unix_s()) >
                            std::pair(b->time().spin_s(), b->end_unix_s());
                   });
}

}  // namespace spind
