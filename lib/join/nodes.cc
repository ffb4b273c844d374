#include <fmt/format.h>

#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "lib/analyze/analyze.h"
#include "lib/diagnose/diagnose.h"
#include "lib/join/clocks.h"
#include "lib/join/job_path.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/sums.h"
#include "lib/profile/verdict.h"

namespace spind {
namespace {

void AddFunctions(v1::Profile& sum, const v1::Profile& more) {
  auto& functions = *sum.mutable_functions();
  for (const v1::Function& function : more.functions()) {
    const auto same = std::find_if(
        functions.begin(), functions.end(),
        [&](const v1::Function& one) { return KeyOf(one.frame()) == KeyOf(function.frame()); });
    same == functions.end() ? functions.Add(v1::Function(function))
                            : same->set_seconds(same->seconds() + function.seconds());
  }
  KeepLargest(functions, std::max(more.functions_size(), 100));
}

double BalanceOf(const v1::Profile& profile) {
  double sum = 0;
  double most = 0;
  int count = 0;
  for (const v1::Node& node : profile.nodes()) {
    if (!node.error().empty()) continue;
    const double work = node.time().work_s() / std::max(1U, node.cpus_allowed());
    sum += work;
    most = std::max(most, work);
    ++count;
  }
  return most > 0 ? sum / count / most : 1;
}

void SetHost(const std::string& host, v1::Profile& profile) {
  profile.set_host(host);
  const auto set = [&](auto* messages) {
    for (auto& message : *messages) message.set_host(host);
  };
  set(profile.mutable_processes());
  set(profile.mutable_runtimes());
  set(profile.mutable_pools());
  set(profile.mutable_waits());
  for (v1::Timed& timed : *profile.mutable_timed()) timed.mutable_slowest()->set_host(host);
  if (profile.has_mpi()) set(profile.mutable_mpi()->mutable_detail()->mutable_ranks());
}

// The node with the rank that has most useful time, or else the node that works most.
size_t FindChief(const std::vector<v1::Profile>& profiles) {
  const auto weight = [](const v1::Profile& profile) {
    const v1::Mpi& mpi = profile.mpi();
    return std::pair(mpi.run_s() * mpi.communication_efficiency(), profile.time().work_s());
  };
  return std::ranges::max_element(profiles, {}, weight) - profiles.begin();
}

// Several profiles of one host may share its CPUs.
uint32_t CountCpus(const std::vector<const v1::Profile*>& profiles) {
  constexpr uint32_t kMostCpus = 8192;
  std::set<std::string_view> lists;
  uint32_t most = 0;
  for (const v1::Profile* profile : profiles) {
    most = std::max(most, profile->cpus_allowed());
    for (const ThreadOf& one : NumberThreads(*profile)) {
      if (one.thread != nullptr && profiles.size() > 1) lists.insert(one.thread->cpus());
    }
  }
  std::set<uint32_t> cpus;
  for (const std::string_view list : lists) {
    for (const absl::string_view range :
         absl::StrSplit(absl::string_view(list.data(), list.size()), ',')) {
      const std::pair<std::string, std::string> ends = absl::StrSplit(range, '-');
      uint32_t first = 0;
      uint32_t last = 0;
      if (!absl::SimpleAtoi(ends.first, &first)) continue;
      if (!absl::SimpleAtoi(ends.second, &last)) last = first;
      for (uint32_t cpu = first; cpu <= std::min(last, kMostCpus); ++cpu) cpus.insert(cpu);
    }
  }
  // A mask may name CPUs that the machine does not have.
  return std::max(most, std::min<uint32_t>(cpus.size(), profiles[0]->machine().cpus()));
}

void AddNodes(std::vector<v1::Node> nodes, const std::vector<v1::Profile>& profiles,
              v1::Profile& sum) {
  std::map<std::string, std::vector<const v1::Profile*>> by_host;
  for (const v1::Profile& profile : profiles) by_host[profile.host()].push_back(&profile);
  for (v1::Node& node : nodes) {
    if (node.error().empty()) {
      const auto own = by_host.extract(node.host());
      if (!own) continue;
      for (const v1::Profile* profile : own.mapped()) {
        Add(*node.mutable_time(), profile->time());
        node.set_processes(node.processes() + profile->usage().all().processes());
      }
      node.set_cpus_allowed(CountCpus(own.mapped()));
      sum.set_cpus_allowed(sum.cpus_allowed() + node.cpus_allowed());
      // Each of these profiles took the others for neighbours.
      if (own.mapped().size() > 1) sum.clear_cpus();
    }
    *sum.add_nodes() = std::move(node);
  }
  sum.set_node_balance(BalanceOf(sum));
}

void AddLists(const std::vector<v1::Profile>& profiles, v1::Profile& sum) {
  constexpr int kMostWaits = 200;
  std::map<std::string, v1::Program> programs;
  const auto add_crowd = [](v1::Program& all, const v1::Program& more) {
    all.set_name(more.name());
    all.set_most_processes(all.most_processes() + more.most_processes());
    all.set_most_threads(all.most_threads() + more.most_threads());
  };
  for (const v1::Profile& profile : profiles) {
    sum.set_diagnosed(sum.diagnosed() || profile.diagnosed());
    if (profile.job().start_unseen()) sum.mutable_job()->set_start_unseen(true);
    if (profile.job().running()) sum.mutable_job()->set_running(true);
    sum.mutable_sampling()->set_rooted_s(sum.sampling().rooted_s() + profile.sampling().rooted_s());
    AddFunctions(sum, profile);
    Add(*sum.mutable_libraries(), profile.libraries());
    sum.mutable_waits()->MergeFrom(profile.waits());
    sum.mutable_pools()->MergeFrom(profile.pools());
    sum.mutable_runtimes()->MergeFrom(profile.runtimes());
    for (const v1::Program& program : profile.programs())
      add_crowd(programs[program.name()], program);
    add_crowd(*sum.mutable_usage()->mutable_all(), profile.usage().all());
  }
  std::stable_sort(sum.mutable_waits()->pointer_begin(), sum.mutable_waits()->pointer_end(),
                   [](const auto* a, const auto* b) {
                     return std::pair(!a->worker(), a->seconds()) >
                            std::pair(!b->worker(), b->seconds());
                   });
  while (sum.waits_size() > kMostWaits) sum.mutable_waits()->RemoveLast();
  for (auto& [name, program] : programs) *sum.add_programs() = std::move(program);
  AddPrograms(sum);
  AddSteps(sum);
  // A stand-in's spin counts as that of one thread.
  sum.clear_spin();
  for (const v1::Profile& profile : profiles) Add(*sum.mutable_spin(), profile.spin());
}

// Takes the ranks out of the profiles.
void AddRanks(std::vector<v1::Profile>& profiles, v1::Profile& sum) {
  std::vector<v1::MpiDetail*> details;
  bool all_halted = true;
  for (v1::Profile& profile : profiles) {
    if (!profile.has_mpi()) continue;
    v1::MpiDetail& detail = *details.emplace_back(profile.mutable_mpi()->mutable_detail());
    const double shift_s = profile.start_unix_s() - sum.start_unix_s();
    for (v1::RankDetail& rank : *detail.mutable_ranks()) {
      rank.set_start_s(rank.start_s() + shift_s);
      rank.set_end_s(rank.end_s() + shift_s);
    }
    for (v1::Halt halt : detail.halts()) {
      halt.set_since_s(halt.since_s() + shift_s);
      *sum.mutable_mpi()->mutable_detail()->add_halts() = std::move(halt);
    }
    all_halted = all_halted && !detail.halts().empty();
  }
  if (details.empty()) return;
  v1::MpiDetail& all = *sum.mutable_mpi()->mutable_detail();
  if (!all_halted) all.clear_halts();
  JoinRanks(details, all);
  Measure(*sum.mutable_mpi());
}

// A node's own fault delays the job only by more than that node waits for the others anyway.
void AddJobFindings(const std::vector<v1::Profile>& profiles, v1::Profile& sum) {
  std::map<std::string_view, double> slack_s;
  for (const v1::Rank& rank : sum.mpi().by_rank()) {
    double& least_s = slack_s.try_emplace(rank.host(), rank.late_s()).first->second;
    least_s = std::min(least_s, rank.late_s());
  }
  const auto least = std::ranges::min_element(slack_s, {}, [](auto& one) { return one.second; });
  const double shared_s = least == slack_s.end() ? 0 : least->second;
  const std::optional<v1::Finding> stuck = FindStuckRanks(sum);
  if (stuck) *sum.add_findings() = *stuck;
  if (stuck && stuck->wall_s() >= sum.wall_s() / 20) return sum.set_diagnosed(true);
  for (const v1::Profile& profile : profiles) {
    Findings own;
    for (v1::Finding finding : profile.findings()) {
      if ((profile.has_mpi() && IsAboutRanks(finding)) || (stuck && finding.id() == kStuck))
        continue;
      if (sum.nodes_size() > 1)
        finding.set_evidence(fmt::format("On {}: {}", profile.host(), finding.evidence()));
      if (const auto slack = slack_s.find(profile.host());
          slack != slack_s.end() && finding.id() != kStuck)
        finding.set_wall_s(std::max(0.0, finding.wall_s() - (slack->second - shared_s)));
      if (finding.cpu_s() > 0 || finding.wall_s() > 0) *own.Add() = std::move(finding);
    }
    AddFindings(*sum.mutable_findings(), own, true);
  }
  if (!sum.diagnosed() || (IsStuck(sum) && !stuck)) return;
  const std::vector<v1::Finding> of_ranks = DiagnoseRanks(sum);
  sum.mutable_findings()->Add(of_ranks.begin(), of_ranks.end());
  AddFindings(*sum.mutable_findings(), {}, true);  // this sorts them
}

// Leaves of each profile what is needed to narrow it. Returns whether the sum can keep them all,
// and still fit in a file.
bool PrepareMembers(std::vector<v1::Profile>& profiles, v1::Profile& sum) {
  constexpr size_t kMostBytes = 160 << 20;
  if (std::ranges::any_of(profiles, [](const v1::Profile& one) { return one.phases().empty(); }))
    return false;
  size_t bytes = sum.ByteSizeLong();
  for (v1::Profile& member : profiles) {
    member.mutable_stacks()->clear_times();
    member.mutable_stacks()->clear_path();
    member.mutable_stacks()->clear_code();
    bytes += member.ByteSizeLong();
  }
  if (bytes > kMostBytes) sum.add_notes("The phases of so many nodes are too large to keep.");
  return bytes <= kMostBytes;
}

}  // namespace

v1::Profile JoinNodes(std::vector<v1::Node> nodes, std::vector<v1::Profile> profiles,
                      Alignment alignment) {
  auto next = profiles.begin();
  for (const v1::Node& node : nodes) {
    if (node.error().empty()) SetHost(node.host(), *next++);
  }
  const std::string about_clocks = AlignClocks(profiles, alignment);
  const size_t chief = FindChief(profiles);
  Combiner combiner(EarliestStart(profiles));
  std::vector<Combiner::Numbers> numbers;
  numbers.reserve(profiles.size());
  for (const v1::Profile& profile : profiles) numbers.push_back(combiner.AddBeside(profile));
  v1::Profile sum = combiner.Take();
  const v1::Profile& own = profiles[chief];
  NameAfter(own, sum);
  if (!about_clocks.empty()) sum.add_notes(about_clocks);
  *sum.mutable_main_thread() = own.main_thread();
  *sum.mutable_fork() = own.fork();
  AddNodes(std::move(nodes), profiles, sum);
  AddLists(profiles, sum);
  AddRanks(profiles, sum);

  if (own.stacks().path().empty()) {
    v1::Path& path = *sum.mutable_path() = own.path();
    if (path.seconds() > 0) {
      path.set_unknown_s(path.unknown_s() + std::max(0.0, sum.wall_s() - path.seconds()));
      path.set_seconds(sum.wall_s());
    }
  }
  const JobPath path(profiles, numbers, chief, sum);
  if (!own.stacks().path().empty()) {
    FillPath(*sum.mutable_stacks()->mutable_path() = path.From(own.stacks().path()), sum.wall_s());
    AddPath(sum);
  }
  if (profiles.size() > 1 && sum.path().seconds() > 0 && !sum.has_mpi())
    sum.add_notes(fmt::format("The path is that of the busiest node, {}.", sum.host()));
  AddJobFindings(profiles, sum);
  AddCpus(sum);
  AddVerdict(sum);
  if (PrepareMembers(profiles, sum)) {
    JoinPhases(profiles, numbers, chief, path, sum);
    for (v1::Profile& member : profiles) *sum.mutable_stacks()->add_members() = std::move(member);
  }
  return sum;
}

}  // namespace spind
