#include "lib/join/summaries.h"

#include <fmt/format.h>

#include <set>

#include "lib/catalog/job_facts.h"
#include "lib/profile/stacks.h"
#include "lib/profile/sums.h"
#include "lib/profile/verdict.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

// The dashboard has these two as well.
constexpr double kUnusedShareWorthAFinding = 0.05;
constexpr double kTimeToLaunchS = 0.5;

// Each finding takes the CPU time that it wastes, and the idle time that it costs the other CPUs,
// from what earlier ones have left. Idle CPUs are a symptom, so that finding comes last.
void Assess(v1::JobSummary& summary) {
  v1::Allocation& allocation = *summary.mutable_allocation();
  allocation.set_given_s(allocation.cpus() * allocation.seconds());
  allocation.set_work_s(summary.time().work_s());
  allocation.set_spin_s(summary.time().spin_s());
  double busy_s = CpuSeconds(summary.time());
  double idle_s = std::max(0.0, allocation.given_s() - busy_s);
  allocation.set_idle_s(idle_s);
  if (allocation.cpus() > 0) busy_s = std::min(busy_s, allocation.given_s());
  const auto take = [](double& left_s, double wanted_s) {
    const double taken_s = std::clamp(wanted_s, 0.0, left_s);
    left_s -= taken_s;
    return taken_s;
  };
  allocation.clear_recoverable_s();
  for (const bool symptom : {false, true}) {
    for (v1::Finding& finding : *summary.mutable_findings()) {
      if ((finding.id() == kIdleCpus) != symptom) continue;
      const double claim_s = std::max(finding.cpu_s(), finding.wall_s() * allocation.cpus());
      double taken_s = symptom ? 0 : take(busy_s, finding.cpu_s());
      taken_s += take(idle_s, claim_s - taken_s);
      finding.set_recoverable_s(taken_s);
      allocation.set_recoverable_s(allocation.recoverable_s() + taken_s);
    }
  }
}

void AddTimes(v1::JobSummary& sum, const v1::JobSummary& more) {
  if (CpuSeconds(more.time()) > CpuSeconds(sum.time())) sum.set_command(more.command());
  sum.set_start_unix_s(std::min(sum.start_unix_s(), more.start_unix_s()));
  sum.set_end_unix_s(std::max(sum.end_unix_s(), more.end_unix_s()));
  Add(*sum.mutable_time(), more.time());
  const bool unseen = sum.job().start_unseen();
  const auto knows = [](const v1::Job& job) {
    return std::tuple(job.has_batch(), !job.node_list().empty(), !job.name().empty());
  };
  if (knows(more.job()) > knows(sum.job())) *sum.mutable_job() = more.job();
  sum.mutable_job()->set_start_unseen(unseen);
}

// The findings of a summary go by what they could win back. Idle CPUs are a symptom, so they lead
// only if that is much more.
void Rank(v1::JobList& list) {
  const auto rank = [](const v1::Finding* one) {
    return std::pair(one->id() == kStuck, one->recoverable_s() / (one->id() == kIdleCpus ? 2 : 1));
  };
  for (v1::JobSummary& summary : *list.mutable_jobs()) {
    std::stable_sort(summary.mutable_findings()->pointer_begin(),
                     summary.mutable_findings()->pointer_end(),
                     [&](const auto* a, const auto* b) { return rank(a) > rank(b); });
  }
  const auto weight = [](const v1::JobSummary* one) {
    return std::tuple(one->allocation().recoverable_s(), one->time().spin_s(), one->end_unix_s());
  };
  std::stable_sort(list.mutable_jobs()->pointer_begin(), list.mutable_jobs()->pointer_end(),
                   [&](const auto* a, const auto* b) { return weight(a) > weight(b); });
}

// A scheduler may know a node with or without its domain.
std::string ShortHost(const std::string& host) {
  const bool is_address = host.find_first_not_of("0123456789.") == std::string::npos;
  return is_address ? host : host.substr(0, host.find('.'));
}

struct JobOnNodes {
  v1::JobSummary sum;
  std::set<std::string> names;  // of the nodes that listed it
};

// Adds the time for which the job had a node, and no process there.
void AddUnused(JobOnNodes& job, const std::multimap<std::string, Watched>& watched) {
  v1::Allocation& allocation = *job.sum.mutable_allocation();
  // Nodes are scraped at different moments, so a running job may be a little ahead of one of them.
  constexpr double kScrapesApartS = 120;
  const double until_s =
      std::max(job.sum.start_unix_s(),
               job.sum.end_unix_s() - (job.sum.job().running() ? kScrapesApartS : 0));
  uint32_t cpus = 0;
  for (const auto& [node, count] :
       NodesOfJob(job.sum.job().node_list(), job.sum.job().cpus_per_node())) {
    const bool ran = job.names.contains(ShortHost(node));
    const auto [first, last] = watched.equal_range(ShortHost(node));
    const bool empty = !ran && std::any_of(first, last, [&](const auto& one) {
      return one.second.since_unix_s < job.sum.start_unix_s() && one.second.until_unix_s > until_s;
    });
    if (ran || empty) cpus += count;
    if (empty) allocation.set_empty_nodes(allocation.empty_nodes() + 1);
    if (!ran && !empty) allocation.set_unknown_nodes(allocation.unknown_nodes() + 1);
  }
  const double unused_s = cpus * allocation.seconds() - allocation.given_s();
  if (unused_s <= 0) return;
  allocation.set_cpus(cpus);
  allocation.set_given_s(allocation.given_s() + unused_s);
  allocation.set_idle_s(allocation.idle_s() + unused_s);
  if (unused_s <= kUnusedShareWorthAFinding * allocation.given_s() + kTimeToLaunchS * cpus) return;
  allocation.set_recoverable_s(allocation.recoverable_s() + unused_s);

  Findings& findings = *job.sum.mutable_findings();
  const auto found = std::ranges::find(findings, kIdleCpus, &v1::Finding::id);
  v1::Finding& finding = found == findings.end() ? *findings.Add() : *found;
  finding.set_id(std::string(kIdleCpus));
  finding.set_owner("launcher");
  finding.set_cpu_s(finding.cpu_s() + unused_s);
  finding.set_recoverable_s(finding.recoverable_s() + unused_s);
  finding.set_subject(
      allocation.empty_nodes() > 0
          ? fmt::format("Leaving {} empty", Plural(allocation.empty_nodes(), "node"))
          : "Leaving nodes empty for part of the time");
  finding.set_evidence(fmt::format("The job was given {} on {}, and uses {:.1f} on average.",
                                   Plural(cpus, "CPU"), job.sum.job().node_list(),
                                   CpuSeconds(job.sum.time()) / allocation.seconds()));
  finding.set_change(allocation.empty_nodes() > 0
                         ? "Ask for fewer nodes, or start the program on all of them with `srun`."
                         : "Move what runs on fewer nodes into a smaller job of its own.");
}

}  // namespace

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
  summary.mutable_allocation()->set_cpus(CpusGiven(profile));
  summary.mutable_allocation()->set_seconds(profile.wall_s());
  return summary;
}

void JoinPartsOfJobs(v1::JobList& list) {
  std::map<JobKey, v1::JobSummary> jobs;
  for (const v1::JobSummary& more : list.jobs()) {
    const auto [entry, is_new] = jobs.try_emplace(KeyOf(more.job()), more);
    if (is_new) continue;
    v1::JobSummary& sum = entry->second;
    AddTimes(sum, more);
    sum.mutable_job()->set_running(more.job().running());
    v1::Allocation& allocation = *sum.mutable_allocation();
    allocation.set_cpus(std::max(allocation.cpus(), more.allocation().cpus()));
    allocation.set_seconds(allocation.seconds() + more.allocation().seconds());
    // A job that has gone on was not stuck.
    if (!sum.findings().empty() && sum.findings(0).id() == kStuck)
      sum.mutable_findings()->DeleteSubrange(0, 1);
    AddFindings(*sum.mutable_findings(), more.findings(), false);
  }
  list.clear_jobs();
  for (auto& [key, summary] : jobs) Assess(*list.add_jobs() = std::move(summary));
  Rank(list);
}

v1::JobList JoinNodesOfJobs(std::vector<v1::JobList> lists, const std::vector<Watched>& also) {
  v1::JobList all;
  std::map<JobKey, JobOnNodes> jobs;
  std::multimap<std::string, Watched> watched;
  for (const Watched& one : also) watched.emplace(ShortHost(one.host), one);
  for (v1::JobList& list : lists) {
    all.set_more(all.more() + list.more());
    std::set<std::string> names = {ShortHost(list.host())};
    if (!list.nodes().empty()) names.insert(ShortHost(list.nodes(0).host()));
    for (const std::string& name : names) {
      if (list.more() == 0 && list.known_since_unix_s() > 0)
        watched.emplace(name, Watched{name, list.known_since_unix_s()});
    }
    for (v1::JobSummary& more : *list.mutable_jobs()) {
      if (!more.has_allocation()) Assess(more);  // it is from an earlier release
      const auto [entry, is_new] = jobs.try_emplace(KeyOf(more.job()), JobOnNodes{more});
      entry->second.names.insert(names.begin(), names.end());
      entry->second.names.insert(ShortHost(more.job().node()));
      if (is_new) continue;
      v1::JobSummary& sum = entry->second.sum;
      const bool running = sum.job().running() || more.job().running();
      AddTimes(sum, more);
      sum.mutable_job()->set_running(running);
      sum.mutable_hosts()->MergeFrom(more.hosts());
      AddFindings(*sum.mutable_findings(), more.findings(), true);
      v1::Allocation& allocation = *sum.mutable_allocation();
      Add(allocation, more.allocation());
      allocation.set_cpus(allocation.cpus() + more.allocation().cpus());
      allocation.set_seconds(std::max(allocation.seconds(), more.allocation().seconds()));
    }
    list.clear_jobs();
  }
  for (auto& [key, job] : jobs) {
    AddUnused(job, watched);
    *all.add_jobs() = std::move(job.sum);
  }
  Rank(all);
  return all;
}

}  // namespace spind
