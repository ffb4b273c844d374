#include "client/fleet/totals.h"
#include "client/input/duration.h"
#include "lib/join/summaries.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

constexpr double kStartOfJobs = 1000;

// One part of a job on the node "n1" of "n[1-2]", with findings that may claim anything.
v1::JobSummary AnyPart(int job) {
  const auto any = [](int most) { return static_cast<double>(*rc::gen::inRange(0, most + 1)); };
  v1::JobSummary part;
  part.mutable_job()->set_cgroup_id(std::to_string(job));
  part.mutable_job()->set_uid(job % 2);
  part.mutable_job()->set_node_list("n[1-2]");
  part.mutable_job()->set_cpus_per_node("8(x2)");
  part.mutable_allocation()->set_cpus(8);
  part.mutable_allocation()->set_seconds(100);
  part.set_start_unix_s(kStartOfJobs);
  part.set_end_unix_s(kStartOfJobs + 100);
  part.mutable_time()->set_work_s(any(400));
  part.mutable_time()->set_spin_s(any(400));
  for (const char* id : {"idle-cpus", "idle-spin", "slow-io"}) {
    if (any(1) == 0) continue;
    v1::Finding& finding = *part.add_findings();
    finding.set_id(id);
    finding.set_cpu_s(any(1000));
    finding.set_wall_s(any(100));
  }
  return part;
}

v1::JobList ListOf(const std::string& host, double known_since) {
  v1::JobList list;
  list.set_host(host);
  list.set_known_since_unix_s(known_since);
  return list;
}

RC_GTEST_PROP(Allocations, AddUpAndCountNoSecondTwice, ()) {
  v1::JobList first = ListOf("n1.example.org", 1);
  for (int parts = *rc::gen::inRange(1, 8); parts > 0; --parts)
    *first.add_jobs() = AnyPart(parts % 3);
  JoinPartsOfJobs(first);
  const bool knows = *rc::gen::arbitrary<bool>();
  const v1::JobList all = JoinNodesOfJobs({first, ListOf("n2", kStartOfJobs + (knows ? -1 : 1))});
  const auto same = [](double a, double b) { return std::abs(a - b) < 1e-6; };
  double all_s = 0;
  double last_s = INFINITY;
  for (const v1::JobSummary& job : all.jobs()) {
    const v1::Allocation& given = job.allocation();
    RC_ASSERT(same(given.given_s(), (knows ? 16 : 8) * given.seconds()));
    RC_ASSERT(given.empty_nodes() + given.unknown_nodes() == 1U && given.empty_nodes() == knows);
    RC_ASSERT(same(given.given_s(), given.work_s() + given.spin_s() + given.idle_s()));
    double claimed_s = 0;
    for (const v1::Finding& finding : job.findings()) claimed_s += finding.recoverable_s();
    RC_ASSERT(same(claimed_s, given.recoverable_s()) && claimed_s <= given.given_s());
    RC_ASSERT(claimed_s <= std::exchange(last_s, claimed_s));
    all_s += claimed_s;
  }
  for (const char* by : {"user", "name", "finding"}) {
    v1::JobList grouped = all;
    spinctl::AddGroups(by, grouped);
    double sum_s = 0;
    for (const v1::JobGroup& group : grouped.groups()) sum_s += group.allocation().recoverable_s();
    RC_ASSERT(same(sum_s, all_s));
  }
}

RC_GTEST_PROP(Allocations, LeaveOutANodeWhoseDaemonWasDownForSomeOfTheJob, ()) {
  v1::JobList first = ListOf("n1", 1);
  *first.add_jobs() = AnyPart(0);
  JoinPartsOfJobs(first);
  const double end_s = first.jobs(0).end_unix_s();
  const auto empty_nodes = [&](const std::vector<Watched>& watched) {
    return JoinNodesOfJobs({first}, watched).jobs(0).allocation().empty_nodes();
  };
  RC_ASSERT(empty_nodes({{"n2", 1, end_s + 1}, {"n2", end_s + 9}}) == 1U);
  RC_ASSERT(empty_nodes({{"n2", 1, end_s - 0.01}, {"n2", end_s}}) == 0U);
}

TEST(ListWholeJobs, AsksAgainBeforeItCallsANodeEmptyThatAJobLeftEarlier) {
  const double now_s = absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch());
  const auto list = spinctl::ListWholeJobs(3600, [&](double since_s) {
    v1::JobList found;
    v1::JobSummary& job = *found.add_jobs();
    job.set_start_unix_s(now_s - 9000);
    job.set_end_unix_s(now_s - 10);
    job.mutable_allocation()->set_empty_nodes(since_s < 9000 ? 1 : 0);
    if (since_s >= 9000) found.add_jobs()->set_end_unix_s(now_s - 8000);
    return found;
  });
  ASSERT_EQ(list->jobs_size(), 1);
  EXPECT_EQ(list->jobs(0).allocation().empty_nodes(), 0U);
}

TEST(Since, TakesDaysAndDatesInLocalTime) {
  const absl::Time now = absl::FromCivil(absl::CivilHour(2026, 1, 15, 6), absl::LocalTimeZone());
  for (const auto& [text, hours] : {std::pair("today", 6),
                                    {" Yesterday\n", 30},
                                    {"2026-01-14", 30},
                                    {"2026-01-15 05:00", 1},
                                    {"2026-01-15T04:00:00", 2},
                                    {"1w", 168},
                                    {"1-02:00:00", 26}})
    EXPECT_EQ(spinctl::ParseSince(text, now).value_or(0), hours * 3600) << text;
  for (const char* text : {"2026-01-16", "2026-02-30", "1999-01-01", "01/14/2026", "tomorrow"})
    EXPECT_FALSE(spinctl::ParseSince(text, now).ok()) << text;
}

}  // namespace
}  // namespace spind
