#include "lib/diagnose/diagnose.h"

#include <random>

#include "client/compare/diff.h"
#include "client/compare/trial.h"
#include "client/views/findings.h"
#include "daemon/resolve/proc_files.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

constexpr double kTickHz = 3e9;

// A job that gives its pool `jobs` jobs of no length, `gap_s` apart.
v1::Profile PacedJob(const std::string& name, uint32_t threads, uint64_t jobs, double gap_s) {
  v1::Profile profile;
  const double wall_s = static_cast<double>(jobs) * gap_s;
  profile.set_wall_s(wall_s);
  profile.set_cpus_allowed(threads);
  profile.mutable_sampling()->set_samples(100'000);
  profile.mutable_time()->set_work_s(wall_s);
  profile.mutable_time()->set_spin_s(wall_s * (threads - 1));
  profile.mutable_machine()->set_cpus(threads);
  profile.mutable_machine()->set_tick_hz(kTickHz);
  profile.mutable_machine()->set_pause_s(30e-9);
  v1::Process& process = *profile.add_processes();
  v1::Runtime& runtime = *profile.add_runtimes();
  for (uint32_t tid = 0; tid < threads; ++tid) {
    v1::Thread& thread = *process.add_threads();
    thread.set_tid(tid);
    thread.set_lifetime_s(wall_s);
    thread.set_cpus_allowed(threads);
    if (tid > 0) runtime.add_tids(tid);
  }
  runtime.set_name(name);
  runtime.set_threads(threads);
  runtime.set_idle_spin_s(profile.time().spin_s());
  runtime.set_dispatches_known(true);
  runtime.set_dispatches(jobs);
  v1::Interval& interval = *runtime.add_intervals();
  interval.set_seconds(gap_s);
  interval.set_count(jobs);
  return profile;
}

RC_GTEST_PROP(IdleSpin, IsFoundIfAndOnlyIfTheGapsAreWorthSleepingThrough, ()) {
  const std::string name = *rc::gen::element<std::string>("openblas", "libgomp", "libomp");
  const auto threads = *rc::gen::inRange<uint32_t>(2, 129);
  const auto jobs = *rc::gen::inRange<uint64_t>(100, 100'000);
  v1::Profile fine = PacedJob(name, threads, jobs, *rc::gen::inRange(5, 1400) * 1e-6);
  Diagnose(fine);
  RC_ASSERT(fine.diagnosed() && fine.findings().empty());

  v1::Profile coarse = PacedJob(name, threads, jobs, *rc::gen::inRange(2, 9) * 1e-3);
  Diagnose(coarse);
  RC_ASSERT(coarse.findings_size() == 1);
  const v1::Finding& finding = coarse.findings(0);
  RC_ASSERT(finding.id() == "idle-spin" && finding.env().size() == 1U && finding.wall_s() == 0);
  RC_ASSERT(finding.cpu_s() > 0.9 * coarse.time().spin_s() &&
            finding.cpu_s() <= coarse.time().spin_s());
}

TEST(IdleSpin, GetsNoAdviceWhereTheGapsAreUnknownOrTheSettingIsMade) {
  v1::Profile unknown = PacedJob("openblas", 4, 100, 0.01);
  unknown.mutable_runtimes(0)->set_dispatches_known(false);
  v1::Profile passive = PacedJob("libgomp", 4, 100, 0.01);
  (*passive.mutable_processes(0)->mutable_settings())["OMP_WAIT_POLICY"] = "PASSIVE";
  for (v1::Profile* profile : {&unknown, &passive}) {
    Diagnose(*profile);
    EXPECT_THAT(profile->findings(), testing::IsEmpty());
  }
}

TEST(Affinity, IsNotBlamedForTimeThatAHypervisorStole) {
  v1::Profile queued = PacedJob("libgomp", 2, 100, 0.01);
  queued.mutable_runtimes()->Clear();
  queued.mutable_machine()->set_cpus(8);
  for (v1::Thread& thread : *queued.mutable_processes(0)->mutable_threads()) {
    thread.set_end_s(1);
    thread.set_cpus("0");
    thread.set_cpus_allowed(1);
    thread.mutable_time()->set_work_s(0.4);
    thread.mutable_time()->set_runqueue_s(0.4);
  }
  v1::Profile stolen = queued;
  for (v1::Thread& thread : *stolen.mutable_processes(0)->mutable_threads())
    thread.set_stolen_s(0.4);
  Diagnose(queued);
  Diagnose(stolen);
  ASSERT_EQ(queued.findings_size(), 1);
  EXPECT_EQ(queued.findings(0).id(), "affinity");
  EXPECT_THAT(stolen.findings(), testing::IsEmpty());
}

TEST(Settings, AreKeptOnlyIfOnTheAllowList) {
  using std::string_literals::operator""s;
  EXPECT_THAT(
      ParseSettings("TOKEN=x\0OMP_NUM_THREADS=4\0OMP_NUM_THREADS=5\0OMP_=1\0=\0KMP_BLOCKTIME"s),
      testing::ElementsAre(testing::Pair("OMP_NUM_THREADS", "4")));
}

TEST(Assignments, StayTextInAShell) {
  google::protobuf::Map<std::string, std::string> env;
  env["A"] = "1,2";
  env["B"] = "$(x) 'y'";
  EXPECT_THAT(spinctl::Assignments(env), testing::ElementsAre("A=1,2",
                                                              "B='$(x) '\\''y'\\"
                                                              "''"
                                                              "'"));
}

TEST(Interval, CoversTheTruthNineteenTimesInTwenty) {
  std::mt19937 random(1);
  std::normal_distribution<double> noise(3, 1);
  constexpr int kTries = 4000;
  for (const size_t runs : {2, 5, 30}) {
    double covered = 0;
    for (int i = 0; i < kTries; ++i) {
      std::vector<double> differences(runs);
      for (double& one : differences) one = noise(random);
      const v1::Estimate estimate = spinctl::EstimateMean(differences);
      if (estimate.low_s() < 3 && 3 < estimate.high_s()) ++covered;
    }
    EXPECT_NEAR(covered / kTries, 0.95, 0.012) << runs;
  }
}

RC_GTEST_PROP(Diff, IsTheSameBothWaysButForItsSign, ()) {
  const auto job = [] {
    return PacedJob("openblas", *rc::gen::inRange<uint32_t>(2, 5),
                    *rc::gen::inRange<uint64_t>(1, 99), 0.01);
  };
  const v1::Profile a = job();
  const v1::Profile b = job();
  const v1::Diff there = spinctl::Compare(a, b);
  const v1::Diff back = spinctl::Compare(b, a);
  for (int i = 0; i < there.time_size(); ++i) {
    RC_ASSERT(there.time(i).change_s() == -back.time(i).change_s());
    RC_ASSERT(there.time(i).noise() == back.time(i).noise());
  }
}

TEST(Diff, DoesNotCallAChangeNoiseBecauseAnotherIsFarLarger) {
  v1::Profile a;
  a.set_wall_s(3);
  a.mutable_time()->set_work_s(3);
  a.mutable_sampling()->set_samples(1500);
  v1::Profile b = a;
  b.set_wall_s(60);
  b.mutable_time()->set_blocked_s(56.7);
  b.mutable_time()->set_runqueue_s(0.3);
  const v1::Change change = spinctl::Compare(a, b).time(2);
  EXPECT_EQ(std::pair(change.name(), change.noise()), std::pair(std::string("runqueue"), false));
}

}  // namespace
}  // namespace spind
