#include "client/fleet/totals.h"

#include <set>

#include "absl/time/clock.h"
#include "lib/profile/sums.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

// What one change would cure. The values of its settings may differ from job to job.
using Cure = std::tuple<std::string, std::set<std::string>, std::string>;

Cure CureOf(const v1::Finding& finding) {
  std::set<std::string> names;
  for (const auto& [name, value] : finding.env()) names.insert(name);
  return {finding.id(), names, finding.library()};
}

struct GroupSums {
  struct OfCure {
    double recoverable_s = 0;
    const v1::Finding* largest = nullptr;
  };

  void Add(const v1::JobSummary& job) {
    if (std::exchange(last, &job) == &job) return;
    group.set_jobs(group.jobs() + 1);
    spind::Add(*group.mutable_allocation(), job.allocation());
  }

  void Add(const v1::Finding& finding) {
    OfCure& cure = cures[CureOf(finding)];
    cure.recoverable_s += finding.recoverable_s();
    if (cure.largest == nullptr || finding.recoverable_s() > cure.largest->recoverable_s())
      cure.largest = &finding;
  }

  v1::JobGroup Take() {
    double all_s = 0;
    for (const auto& [key, cure] : cures) {
      all_s += cure.recoverable_s;
      if (cure.recoverable_s <= group.finding().recoverable_s()) continue;
      v1::Finding& finding = *group.mutable_finding() = *cure.largest;
      finding.set_recoverable_s(cure.recoverable_s);
      // These were one job's.
      finding.clear_cpu_s();
      finding.clear_wall_s();
      finding.clear_evidence();
    }
    group.mutable_allocation()->set_recoverable_s(all_s);
    return std::move(group);
  }

  v1::JobGroup group;
  std::map<Cure, OfCure> cures;
  const v1::JobSummary* last = nullptr;
};

std::string KeyOfGroup(std::string_view by, const v1::Job& job) {
  if (by == "user") return job.user().empty() ? std::to_string(job.uid()) : job.user();
  return by == "account" ? job.account() : job.name();
}

}  // namespace

absl::StatusOr<v1::JobList> ListWholeJobs(
    double since_s, const std::function<absl::StatusOr<v1::JobList>(double since_s)>& list) {
  constexpr double kMarginS = 60;
  constexpr double kYearS = 366 * 24 * 3600;
  const double now_s = absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch());
  auto found = list(since_s);
  if (!found.ok() || since_s == 0) return found;
  double age_s = 0;
  for (const v1::JobSummary& job : found->jobs()) {
    if (job.allocation().empty_nodes() > 0) age_s = std::max(age_s, now_s - job.start_unix_s());
  }
  if (age_s > since_s) found = list(std::min(age_s + kMarginS, kYearS));
  RETURN_IF_ERROR(found.status());
  auto& jobs = *found->mutable_jobs();
  jobs.erase(std::remove_if(jobs.begin(), jobs.end(),
                            [&](const v1::JobSummary& one) {
                              return !one.job().running() && one.end_unix_s() < now_s - since_s;
                            }),
             jobs.end());
  return found;
}

void AddGroups(std::string_view by, v1::JobList& list) {
  std::map<Cure, GroupSums> groups;
  for (const v1::JobSummary& job : list.jobs()) {
    const Cure of_job(KeyOfGroup(by, job.job()), {}, "");
    if (by != "finding") groups[of_job].Add(job);
    for (const v1::Finding& finding : job.findings()) {
      if (finding.recoverable_s() <= 0) continue;
      GroupSums& sums = groups[by == "finding" ? CureOf(finding) : of_job];
      sums.Add(job);
      sums.Add(finding);
    }
  }
  for (auto& [key, sums] : groups) (*list.add_groups() = sums.Take()).set_key(std::get<0>(key));
  std::stable_sort(list.mutable_groups()->pointer_begin(), list.mutable_groups()->pointer_end(),
                   [](const auto* a, const auto* b) {
                     return std::pair(a->allocation().recoverable_s(), a->allocation().given_s()) >
                            std::pair(b->allocation().recoverable_s(), b->allocation().given_s());
                   });
}

}  // namespace spinctl
