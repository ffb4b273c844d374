#include <thread>

#include "daemon/engine/job_saver.h"
#include "daemon/engine/recordings.h"
#include "tests/unit/made_up_node.h"

namespace spind {
namespace {

using ProfileAnswer = std::optional<absl::StatusOr<v1::Profile>>;

// The engine's classes, connected as Engine connects them, on a node that is made up.
class EngineParts : public testing::Test {
 protected:
  EngineParts() {
    cuts.OnSlice(std::bind_front(&JobTracker::Add, &jobs));
    cuts.Start();
  }

  absl::StatusOr<Selection> Select(uid_t user, uint32_t pid) {
    v1::Target target;
    target.set_pid(pid);
    return targets.Select(Viewer::User(user), target);
  }

  static Reply<v1::Profile> Into(ProfileAnswer& answer) {
    return [&answer](absl::StatusOr<v1::Profile> profile) { answer = std::move(profile); };
  }

  v1::Profile Await(const ProfileAnswer& answer) {
    loop.Await([&] { return answer.has_value(); });
    return answer.value_or(absl::UnknownError("")).value();
  }

  RecordingId Record(uid_t user, uint32_t pid, bool from_exec = false) {
    RecordingId id{};
    recordings.Start(Select(user, pid).value(), from_exec,
                     [&](const absl::StatusOr<RecordingId>& started) { id = started.value(); });
    loop.Await([&] { return id != RecordingId{}; });
    return id;
  }

  v1::Profile Finish(RecordingId id) {
    ProfileAnswer answer;
    recordings.Finish(id, Into(answer));
    return Await(answer);
  }

  void StartJob(uint32_t pid, uid_t uid, const Stack& stack) {
    const auto job = std::make_shared<BatchJob>(BatchJob{"slurm", "5", "5", uid, true});
    source.Start(pid, uid, stack).placement = std::make_shared<Placement>(Placement{0, job});
  }

  const Stack work = StackOf({{Library("/job"), "Solve"}});
  ManualLoop loop;
  MadeUpSource source{loop};
  History history{1 << 20};
  JobTracker jobs;
  CutScheduler cuts{loop, source, history};
  TargetFinder targets{source, cuts, history, jobs, 0};
  TargetCounters counters{loop, source.threads(), {}, CounterMode::kNever};
  Queries queries{loop, source, cuts, history, jobs, targets, counters, {.cpus = 4096}};
  Recordings recordings{cuts, source.threads(), counters, queries, {.bytes_of_user = 64 << 10}};
  std::map<PartNumber, v1::Profile> saved;
  JobSaver saver{loop,
                 cuts,
                 jobs,
                 queries,
                 nullptr,
                 [this](PartNumber number, v1::Profile profile) { saved[number] = std::move(profile); }};
};

using CutSchedulerTest = EngineParts;

TEST_F(CutSchedulerTest, CutsEverySecondOnABusyNodeAndEveryFifthOnAnIdleOne) {
  source.Start(1, 0, work);
  source.cuts = 0;
  loop.Advance(10s);
  EXPECT_EQ(source.cuts, 10);
  source.Exit(1);
  loop.Advance(10s);
  source.cuts = 0;
  loop.Advance(50s);
  EXPECT_EQ(source.cuts, 10);
}

TEST_F(CutSchedulerTest, SharesOneCutAmongQueriesThatComeTogether) {
  loop.Advance(500ms);
  source.cuts = 0;
  int served = 0;
  for (int i = 0; i < 10; ++i) cuts.AfterNextCut([&] { ++served; });
  EXPECT_EQ(std::pair(source.cuts, served), std::pair(1, 1));
  loop.Advance(20ms);
  EXPECT_EQ(std::pair(source.cuts, served), std::pair(2, 10));
}

TEST_F(CutSchedulerTest, LetsARecordingHaveMoreStacksAndThenTrimsTheHistoryGently) {
  source.Start(1, 0, work);
  const RecordingId id = Record(0, 1);
  loop.Advance(5s);
  source.used_stack_bytes = 50 << 20;
  loop.Advance(1s);
  EXPECT_FALSE(cuts.StacksAreShort());
  EXPECT_EQ(history.span(), 6s);
  recordings.Drop(id);
  loop.Advance(100s);
  EXPECT_EQ(source.max_stack_bytes, 75 << 20);
  EXPECT_THAT(history.span(), testing::AllOf(testing::Gt(10s), testing::Lt(100s)));
  source.used_stack_bytes = 0;
  loop.Advance(1s);
  EXPECT_EQ(source.max_stack_bytes, CutScheduler::kMaxStackBytes);
}

using TargetFinderTest = EngineParts;

TEST_F(TargetFinderTest, ChecksRightsAndFindsAProcessThatHasExited) {
  source.Start(1, 7);
  loop.Advance(1500ms);
  const Instant exit = loop.Now();
  source.Exit(1);
  loop.Advance(3s);
  EXPECT_TRUE(absl::IsNotFound(Select(7, 2).status()));
  EXPECT_TRUE(absl::IsPermissionDenied(Select(8, 1).status()));
  EXPECT_FALSE(targets.IsRunning(Select(7, 1).value()));
  EXPECT_EQ(targets.LastAlive(Select(0, 1).value()), exit);
}

TEST_F(TargetFinderTest, GivesAJobAsItsOwnerSeesIt) {
  StartJob(1, 7, work);
  loop.Advance(1s);
  v1::Target target;
  target.set_job("5");
  EXPECT_EQ(targets.Select(Viewer::Everyone(), target).value().viewer.uid(), 7);
  EXPECT_TRUE(absl::IsPermissionDenied(targets.Select(Viewer::User(8), target).status()));
}

using QueriesTest = EngineParts;

TEST_F(QueriesTest, IncludeAProcessThatStartedJustAfterACut) {
  loop.Advance(1001ms);
  source.Start(1, 7, work);
  loop.Advance(1ms);
  ProfileAnswer answer;
  queries.Query(Select(7, 1).value(), std::nullopt, false, Into(answer));
  loop.Advance(18ms);
  EXPECT_EQ(Await(answer).processes_size(), 1);
}

TEST_F(QueriesTest, WaitForTheTargetsOwnStacksAndNobodyElses) {
  const Stack loop_stack = PendingLoop();
  source.Start(1, 7, loop_stack);
  source.Start(2, 7, work);
  loop.Advance(2s);
  ProfileAnswer slow;
  ProfileAnswer quick;
  queries.Query(Select(7, 1).value(), std::nullopt, true, Into(slow));
  queries.Query(Select(7, 2).value(), std::nullopt, true, Into(quick));
  loop.Advance(20ms);
  EXPECT_EQ(Await(quick).time().work_s(), 2.02);
  loop.Advance(1s);
  ResolveAsSpin(loop_stack);
  loop.Advance(100ms);
  EXPECT_EQ(Await(slow).time().spin_s(), 2.02);
}

TEST_F(QueriesTest, ReportWhatIsStillPendingAtTheDeadlineAsUnclassified) {
  source.Start(1, 7, PendingLoop());
  loop.Advance(2500ms);
  ProfileAnswer answer;
  queries.Query(Select(7, 1).value(), std::nullopt, false, Into(answer));
  loop.Advance(Queries::kPatience * 9 / 8);
  const v1::Profile profile = Await(answer);
  EXPECT_EQ(profile.sampling().unclassified_s(), 2.5);
  EXPECT_THAT(profile.notes(), testing::Contains(testing::HasSubstr("still reading")));
}

TEST_F(QueriesTest, AnswerAFloodAndSaySoOnANodeWithTooManyCpus) {
  source.Start(1, 7, work);
  loop.Advance(1s);
  std::vector<ProfileAnswer> answers(100);
  for (ProfileAnswer& answer : answers)
    queries.Query(Select(7, 0).value(), 1s, false, Into(answer));
  loop.Advance(20ms);
  for (const ProfileAnswer& answer : answers)
    EXPECT_THAT(Await(answer).notes(),
                testing::ElementsAre(testing::HasSubstr("only the first 2,048")));
  EXPECT_EQ(CpuLimitNote(2048), "");
}

TEST(ProfileThreads, BuildOffTheLoopAndKeepTheirQueueShort) {
  ManualLoop loop;
  ProfileThreads threads(loop);
  int gathered = 0;
  int answered = 0;
  const auto build = [loops = std::this_thread::get_id()]() -> absl::StatusOr<v1::Profile> {
    if (std::this_thread::get_id() == loops) return absl::InternalError("on the loop");
    return v1::Profile();
  };
  const auto run = [&] {
    threads.Run(build, [&](const absl::StatusOr<v1::Profile>& profile) {
      EXPECT_TRUE(profile.ok());
      ++answered;
    });
  };
  for (int i = 0; i < 50; ++i) {
    threads.WhenThereIsRoom([&] {
      EXPECT_LE(++gathered - answered, ProfileThreads::kMaxQueued);
      loop.After(1ms, run);  // as a query waits for its stacks
    });
  }
  while (answered < 50) {
    const int started = gathered;
    loop.Advance(1ms);
    loop.Await([&] { return answered == started; });
  }
}

using RecordingsTest = EngineParts;

TEST_F(RecordingsTest, HoldTheirOwnTimeInShortPhasesAndEndWithTheirTarget) {
  source.Start(1, 7, work);
  loop.Advance(2500ms);
  const RecordingId id = Record(7, 1);
  loop.Advance(1s);
  EXPECT_EQ(std::tuple(source.recorded, recordings.IsOver(id)), std::tuple(1, false));
  EXPECT_EQ(recordings.CountFor(Viewer::User(7)) - recordings.CountFor(Viewer::User(8)), 1);
  source.Exit(1);
  EXPECT_TRUE(recordings.IsOver(id));
  const v1::Profile profile = Finish(id);
  EXPECT_EQ(std::pair(profile.time().work_s(), profile.phases_size()), std::pair(1.0, 10));
  EXPECT_EQ(profile.hardware().unavailable(), "the daemon has them off");
  loop.Advance(1s);
  EXPECT_EQ(source.recorded, 0);
}

TEST_F(RecordingsTest, StopAtTheirUsersQuotaAndLeaveOtherUsersAlone) {
  source.Start(1, 7, work);
  source.Start(2, 8, work);
  loop.Advance(1s);
  const RecordingId first = Record(7, 1);
  RecordingId last = first;
  for (int i = 0; i < 50; ++i) last = Record(7, 1);
  const RecordingId other = Record(8, 2);
  loop.Advance(1s);
  EXPECT_FALSE(recordings.IsOver(first) || recordings.IsOver(other));
  EXPECT_TRUE(recordings.IsOver(last));
  EXPECT_THAT(Finish(last).notes(), testing::Contains(testing::HasSubstr("stopped early")));
}

TEST_F(RecordingsTest, CanBeginAtTheTargetsExec) {
  source.Start(1, 7);
  const RecordingId id = Record(7, 1, true);
  loop.Advance(250ms);
  source.Exec(1);
  loop.Advance(500ms);
  source.Exit(1);
  const v1::Profile profile = Finish(id);
  EXPECT_EQ(profile.processes(0).threads_size(), 1);
  EXPECT_EQ(std::pair(profile.wall_s(), profile.time().blocked_s()), std::pair(0.5, 0.5));
}

using TargetCountersTest = EngineParts;

TEST_F(TargetCountersTest, StandFromTheFirstQuestionUntilAMinuteAfterTheEnd) {
  TargetCounters always(loop, source.threads(), {}, CounterMode::kAlways);
  source.Start(1, 7);
  const Selection selection = Select(7, 1).value();
  EXPECT_EQ(always.Standing(selection), nullptr);
  loop.Await([&] { return always.Standing(selection) != nullptr; });
  source.Exit(1);
  for (const bool kept : {true, false}) {
    loop.Advance(40s);
    always.Sweep();
    EXPECT_EQ(always.Standing(selection) != nullptr, kept);
  }
}

using JobSaverTest = EngineParts;

TEST_F(JobSaverTest, SavesAJobThatHasEndedOnceItsStacksAreFinal) {
  const Stack loop_stack = PendingLoop();
  StartJob(1, 7, loop_stack);
  loop.Advance(2s);
  source.Exit(1);
  loop.Advance(3s);
  ResolveAsSpin(loop_stack);
  loop.Advance(200ms);
  loop.Await([&] { return !saved.empty(); });
  const v1::Profile& profile = saved.begin()->second;
  EXPECT_EQ(std::tuple(profile.job().running(), profile.time().spin_s()), std::tuple(false, 2));
  EXPECT_EQ(jobs.Find("5", Viewer::Everyone())->findings[0].id(), "sync-spin");
}

TEST_F(JobSaverTest, SavesARunningJobBeforeTheDaemonStops) {
  StartJob(1, 7, work);
  loop.Advance(1500ms);
  bool done = false;
  saver.SaveAll([&] { done = true; });
  EXPECT_FALSE(done);
  loop.Await([&] { return !saved.empty(); });
  loop.Advance(10ms);
  EXPECT_TRUE(done);
  EXPECT_EQ(saved.begin()->second.time().work_s(), 1.5);
}

TEST_F(JobSaverTest, WaitsForReadersThatAreSlowButAtWork) {
  const Stack loop_stack = PendingLoop();
  StartJob(1, 7, loop_stack);
  source.reading_code = true;
  loop.Advance(4s);
  saver.SaveAll([] {});
  loop.Advance(Queries::kPatienceWhenKept / 2);
  ResolveAsSpin(loop_stack);
  loop.Advance(2s);
  loop.Await([&] { return !saved.empty(); });
  EXPECT_EQ(saved.begin()->second.time().spin_s(), 4);
}

TEST_F(JobSaverTest, SavesAJobWhoseStacksAreLateWhenTheDaemonStops) {
  StartJob(1, 7, PendingLoop());
  loop.Advance(4s);
  saver.SaveAll([] {});
  loop.Advance(Queries::kPatience * 9 / 8);  // the job's first review falls due meanwhile
  loop.Await([&] { return !saved.empty(); });
  EXPECT_EQ(saved.begin()->second.sampling().unclassified_s(), 4);
}

}  // namespace
}  // namespace spind
