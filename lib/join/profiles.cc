#include <fmt/chrono.h>
#include <fmt/format.h>

#include "lib/analyze/analyze.h"
#include "lib/diagnose/diagnose.h"
#include "lib/join/combiner.h"
#include "lib/join/join.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/sums.h"
#include "lib/profile/verdict.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

constexpr double kGapWorthANote = 0.05;

auto Busiest(const std::vector<v1::Profile>& profiles) {
  return std::max_element(profiles.begin(), profiles.end(), [](const auto& a, const auto& b) {
    return a.time().work_s() < b.time().work_s();
  });
}

v1::Profile Combine(const std::vector<v1::Profile>& profiles, bool one_after_another) {
  double start = profiles.front().start_unix_s();
  for (const v1::Profile& profile : profiles) start = std::min(start, profile.start_unix_s());
  Combiner combiner(start);
  const v1::Profile& busiest = *Busiest(profiles);
  combiner.KeepPathOf(Busiest(profiles) - profiles.begin());
  for (const v1::Profile& profile : profiles) combiner.Add(profile, one_after_another);
  v1::Profile sum = combiner.Take();
  sum.set_command(busiest.command());
  sum.set_pid(busiest.pid());
  sum.set_host(busiest.host());
  *sum.mutable_machine() = busiest.machine();
  if (busiest.has_job()) *sum.mutable_job() = profiles.back().job();
  sum.mutable_hardware()->set_unavailable(busiest.hardware().events().empty()
                                              ? busiest.hardware().unavailable()
                                              : "they are not added up over nodes. Ask one");
  return sum;
}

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

// Makes the path last as long as the profile, if it has one. What is missing is unknown.
void FillPath(v1::Profile& sum) {
  double missing_s = sum.wall_s();
  for (const v1::StackTime& time : sum.stacks().path()) missing_s -= time.seconds();
  if (sum.stacks().path().empty() || missing_s < 1e-6) return;
  *sum.mutable_stacks()->add_path() = StackSums::ToMessage({.thread = sum.stacks().path(0).thread(),
                                                            .state = State::kBlocked,
                                                            .reason = WaitReason::kOther,
                                                            .unknown = true},
                                                           missing_s);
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

}  // namespace

v1::Profile JoinParts(std::vector<v1::Profile> parts) {
  if (parts.size() == 1) return std::move(parts[0]);
  v1::Profile sum = Combine(parts, true);
  std::map<std::pair<uint32_t, std::string>, v1::Runtime*> runtimes;
  if (sum.has_job()) sum.mutable_job()->set_start_unseen(parts.front().job().start_unseen());
  double unseen_s = 0;
  std::time_t unseen_from = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const v1::Profile& part = parts[i];
    sum.set_cpus_allowed(std::max(sum.cpus_allowed(), part.cpus_allowed()));
    if (i + 1 < parts.size() && part.job().running()) {
      const double end_unix_s = part.start_unix_s() + part.wall_s();
      if (unseen_s <= kGapWorthANote) unseen_from = static_cast<std::time_t>(end_unix_s);
      unseen_s += std::max(0.0, parts[i + 1].start_unix_s() - end_unix_s);
    }
    for (const v1::Runtime& runtime : part.runtimes()) {
      v1::Runtime*& same = runtimes[{runtime.pid(), runtime.library()}];
      if (same != nullptr) {
        Add(*same, runtime);
      } else {
        (*(same = sum.add_runtimes()) = runtime).clear_tids();
      }
    }
  }
  // A later join keeps only one of two equal notes, so the note must say when the gap was.
  if (unseen_s > kGapWorthANote)
    sum.add_notes(
        fmt::format("The daemon was restarted, and {} of the job is missing after {:%F %T} UTC.",
                    Duration(unseen_s), fmt::gmtime(unseen_from)));
  FillPath(sum);
  Analyze(sum);
  Diagnose(sum);
  return sum;
}

v1::Profile JoinNodes(std::vector<v1::Node> nodes, std::vector<v1::Profile> profiles) {
  auto next = profiles.begin();
  for (v1::Node& node : nodes) {
    if (!node.error().empty()) continue;
    v1::Profile& profile = *next++;
    profile.set_host(node.host());
    for (v1::Process& process : *profile.mutable_processes()) process.set_host(node.host());
    for (v1::Finding& finding : *profile.mutable_findings())
      finding.set_evidence(fmt::format("On {}: {}", node.host(), finding.evidence()));
    *node.mutable_time() = profile.time();
    node.set_cpus_allowed(profile.cpus_allowed());
    node.set_processes(profile.usage().all().processes());
  }
  v1::Profile sum = Combine(profiles, false);
  *sum.mutable_main_thread() = Busiest(profiles)->main_thread();
  *sum.mutable_fork() = Busiest(profiles)->fork();
  *sum.mutable_path() = Busiest(profiles)->path();
  FillPath(sum);
  if (!sum.stacks().path().empty()) {
    AddPath(sum);
  } else if (v1::Path& path = *sum.mutable_path(); path.seconds() > 0) {
    path.set_unknown_s(path.unknown_s() + std::max(0.0, sum.wall_s() - path.seconds()));
    path.set_seconds(sum.wall_s());
  }
  if (profiles.size() > 1 && sum.path().seconds() > 0)
    sum.add_notes(fmt::format("The path is that of the busiest node, {}.", sum.host()));
  for (const v1::Profile& profile : profiles) {
    sum.set_cpus_allowed(sum.cpus_allowed() + profile.cpus_allowed());
    sum.set_diagnosed(sum.diagnosed() || profile.diagnosed());
    if (profile.job().start_unseen()) sum.mutable_job()->set_start_unseen(true);
    if (profile.job().running()) sum.mutable_job()->set_running(true);
    sum.mutable_sampling()->set_rooted_s(sum.sampling().rooted_s() + profile.sampling().rooted_s());
    AddFindings(*sum.mutable_findings(), profile.findings(), true);
    AddFunctions(sum, profile);
    sum.mutable_waits()->MergeFrom(profile.waits());
    sum.mutable_pools()->MergeFrom(profile.pools());
    sum.mutable_runtimes()->MergeFrom(profile.runtimes());
  }
  std::stable_sort(sum.mutable_waits()->pointer_begin(), sum.mutable_waits()->pointer_end(),
                   [](const auto* a, const auto* b) {
                     return std::pair(!a->worker(), a->seconds()) >
                            std::pair(!b->worker(), b->seconds());
                   });
  AddPrograms(sum);
  sum.mutable_nodes()->Add(nodes.begin(), nodes.end());
  sum.set_node_balance(BalanceOf(sum));
  AddCpus(sum);
  AddVerdict(sum);
  return sum;
}

}  // namespace spind
