#include "client/fleet/locate.h"

#include <fmt/format.h>

#include "client/connection/daemons.h"
#include "client/fleet/slurm.h"
#include "lib/base/host_list.h"
#include "lib/catalog/job_facts.h"
#include "lib/join/summaries.h"
#include "lib/profile/verdict.h"
#include "lib/profile/words.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

absl::StatusOr<Route> RouteTo(Route route, const std::string& node_list) {
  auto hosts = spind::ParseHostList(node_list);
  RETURN_IF_ERROR(hosts.status());
  route.hosts = *std::move(hosts);
  route.socket.clear();
  return route;
}

absl::StatusOr<v1::JobList> ListOne(const absl::StatusOr<Route>& route, const std::string& job) {
  RETURN_IF_ERROR(route.status());
  v1::ListJobsRequest request;
  request.set_job(job);
  return ListJobsAt(*route, request);
}

// A job's owner could make it claim to be a task of another user's array.
absl::Status CheckClaims(const absl::StatusOr<v1::JobList>& list, const std::string& typed) {
  if (!list.ok() || spind::ArrayAndTask(typed).first.empty()) return absl::OkStatus();
  for (const v1::JobSummary& other : list->jobs()) {
    if (const v1::Job& first = list->jobs(0).job(); other.job().uid() != first.uid())
      return absl::FailedPreconditionError(fmt::format(
          "jobs {} and {}, of different users, both say that they are {}. Give the id that `sacct "
          "-j {} -o JobIDRaw` shows",
          first.id(), other.job().id(), typed, typed));
  }
  return absl::OkStatus();
}

void AddUnusedNodes(const v1::JobSummary& summary, v1::Profile& profile) {
  const auto told = std::ranges::find(summary.findings(), spind::kIdleCpus, &v1::Finding::id);
  if (told == summary.findings().end() || told->evidence().empty()) return;
  auto& findings = *profile.mutable_findings();
  const auto own = std::ranges::find(findings, spind::kIdleCpus, &v1::Finding::id);
  (own == findings.end() ? *findings.Add() : *own) = *told;
  std::stable_sort(findings.pointer_begin(), findings.pointer_end(), [&](auto* a, auto* b) {
    return a->id() == summary.findings(0).id() && b->id() != a->id();
  });
  profile.set_diagnosed(true);
  spind::AddVerdict(profile);
}

}  // namespace

absl::StatusOr<v1::JobList> ListJobsAt(const Route& route, const v1::ListJobsRequest& request) {
  const auto daemons = Daemons::Open(route);
  RETURN_IF_ERROR(daemons.status());
  return (*daemons)->ListJobs(request);
}

absl::StatusOr<v1::JobList> ListJobsOfCluster(const Route& route,
                                              const v1::ListJobsRequest& request) {
  const std::string nodes = route.hosts.empty() ? AskSlurmForAllNodes(route.timeout_s) : "";
  if (nodes.empty()) return ListJobsAt(route, request);
  const auto all = RouteTo(route, nodes);
  auto list = all.ok() ? ListJobsAt(*all, request) : all.status();
  if (list.ok()) return list;
  auto local = ListJobsAt(route, request);
  if (!local.ok()) return list;
  local->add_nodes()->set_host("the other nodes");
  local->mutable_nodes(0)->set_error(spind::MessageOf(list.status()));
  return local;
}

absl::StatusOr<Located> Locate(const Route& route, const v1::Target& target) {
  Located found{route, target};
  const std::string task = spind::ArrayAndTask(target.job()).second;
  if (task == "*")
    return absl::InvalidArgumentError(fmt::format(
        "that is a whole array. `spinctl jobs --job '{}'` lists its tasks; give one of those",
        target.job()));
  if (target.job().empty() || route.only_this_node) return found;
  if (!route.hosts.empty()) {
    if (!task.empty()) RETURN_IF_ERROR(CheckClaims(ListOne(route, target.job()), target.job()));
    return found;
  }
  SlurmJob said = task.empty() ? SlurmJob() : AskSlurmAbout(target.job(), route.timeout_s);
  if (!said.id.empty()) found.target.set_job(said.id);
  const std::string& id = found.target.job();

  const auto local = ListOne(route, id);
  if (absl::IsDeadlineExceeded(local.status())) return local.status();
  RETURN_IF_ERROR(CheckClaims(local, id));
  const bool is_here = local.ok() && !local->jobs().empty();
  if (is_here && local->jobs(0).allocation().unknown_nodes() == 0) return found;
  if (!is_here && task.empty()) said = AskSlurmAbout(id, route.timeout_s);
  const std::string nodes = is_here           ? local->jobs(0).job().node_list()
                            : said.id.empty() ? AskSlurmForAllNodes(route.timeout_s)
                                              : said.node_list;
  if (nodes.empty()) return found;

  const auto wider = RouteTo(route, nodes);
  const auto list = ListOne(wider, id);
  RETURN_IF_ERROR(CheckClaims(list, id));
  if (list.ok() && !list->jobs().empty()) {
    const v1::JobSummary& job = list->jobs(0);
    found.route = RouteTo(route, job.job().node_list()).value_or(*wider);
  } else if (is_here) {
    found.note = fmt::format("This is only this node of {}. The others gave no answer: {}.", nodes,
                             list.ok() ? "none knows the job" : spind::MessageOf(list.status()));
  } else if (list.ok()) {
    found.route = *wider;
  } else if (!local.ok() || !said.id.empty()) {
    return absl::Status(list.status().code(),
                        fmt::format("job {} is not on this node, and asking {} failed: {}", id,
                                    nodes, spind::MessageOf(list.status())));
  }
  return found;
}

absl::StatusOr<std::string> FindPrevious(const Route& route, const v1::Profile& job) {
  const v1::Job& later = job.job();
  if (later.name().empty())
    return absl::FailedPreconditionError(fmt::format(
        "the name of job {} is unknown, so give the earlier job with a second --job", later.id()));
  v1::ListJobsRequest request;
  request.set_user(std::to_string(later.uid()));
  request.set_name(later.name());
  request.set_limit(UINT32_MAX);
  const auto list = ListJobsOfCluster(route, request);
  RETURN_IF_ERROR(list.status());
  const v1::JobSummary* best = nullptr;
  for (const v1::JobSummary& one : list->jobs()) {
    const v1::Job& earlier = one.job();
    // For a task, we want the same task of an earlier array.
    if (earlier.running() || earlier.name() != later.name() || earlier.id() == later.id() ||
        earlier.array_task() != later.array_task() || one.start_unix_s() >= job.start_unix_s())
      continue;
    if (best == nullptr || one.start_unix_s() > best->start_unix_s()) best = &one;
  }
  if (best != nullptr) return best->job().id();
  return absl::NotFoundError(
      fmt::format("no finished job named '{}' of the same user is saved from before job {}. "
                  "`spinctl jobs` lists the jobs, and --host asks other nodes",
                  later.name(), later.id()));
}

void AddAllocation(const Located& job, v1::Profile& profile) {
  // We do not wait again for a node that has given no answer.
  Route route = job.route;
  route.hosts.clear();
  for (int i = 0; i < std::ssize(job.route.hosts); ++i) {
    if (i >= profile.nodes_size() || profile.nodes(i).error().empty() || profile.nodes(i).absent())
      route.hosts.push_back(job.route.hosts[i]);
  }
  const auto list = ListOne(route, job.target.job());
  if (!list.ok()) {
    profile.add_notes(
        fmt::format("The allocation is unknown: {}.", spind::MessageOf(list.status())));
    return;
  }
  for (const v1::JobSummary& summary : list->jobs()) {
    if (spind::KeyOf(summary.job()) != spind::KeyOf(profile.job())) continue;
    *profile.mutable_allocation() = summary.allocation();
    for (const v1::Finding& told : summary.findings()) {
      const auto own = std::ranges::find(*profile.mutable_findings(), told.id(), &v1::Finding::id);
      if (own != profile.findings().end())
        own->set_recoverable_s(own->recoverable_s() + told.recoverable_s());
    }
    AddUnusedNodes(summary, profile);
  }
}

}  // namespace spinctl
