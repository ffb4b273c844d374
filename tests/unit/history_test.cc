
#include "daemon/history/history.h"

#include "client/views/workload.h"
#include "daemon/assemble/profile_builder.h"
#include "lib/analyze/analyze.h"
#include "lib/profile/stacks.h"
#include "tests/unit/made_up.h"

namespace spind {
namespace {

RC_GTEST_PROP(History, StaysInBoundsAndLosesNoTimeThatItStillCovers, ()) {
  const auto limit = *rc::gen::inRange<size_t>(20'000, 200'000);
  ThreadTable thread_table = QuietThreadTable();
  History history(limit);
  std::vector<abi::ThreadReading> threads(*rc::gen::inRange(1, 8));
  for (size_t i = 0; i < threads.size(); ++i) threads[i] = Sleeper(i + 1, 0, 0, Instant());
  Instant now;
  for (int cut = 0; cut < 40; ++cut) {
    now += *rc::gen::inRange(1, 3000) * 1ms;
    thread_table.OnReadings(threads, now);
    history.Add(thread_table.Cut(now));
    RC_ASSERT(history.bytes() <= limit);
  }
  const Nanos asked = *rc::gen::inRange(1, 60'000) * 1ms;
  const Slice slice = history.Since(now - asked, {Target(), Viewer::Everyone()});
  RC_ASSERT(slice.end - slice.begin >= std::min(asked, history.span()));
  RC_ASSERT(slice.threads.size() == threads.size());
  for (const auto& [key, sums] : slice.threads)
    RC_ASSERT(Sum(sums.time) == slice.end - slice.begin);
}

// A root that sleeps, and in each slice some children that run for all of it.
v1::Profile ProfileOfBrood(int slices, int children, Nanos length) {
  const auto root =
      std::make_shared<Process>(Process{.key = ProcessKey{1ULL << 40}, .pid = 1, .comm = "root"});
  const auto main =
      std::make_shared<Thread>(Thread{.key = ThreadKey{1ULL << 40}, .tid = 1, .process = root});
  Timeline timeline({{root}, Viewer::Everyone()});
  pid_t pid = 1;
  for (int i = 0; i < slices; ++i) {
    Slice slice{.begin = Instant() + i * length, .end = Instant() + (i + 1) * length};
    slice.threads[{main, 0}].time[abi::kBlockedChild] = length;
    for (int j = 0; j < children; ++j) {
      const uint64_t key = (1ULL << 40) + ++pid;
      const auto child = std::make_shared<Process>(Process{.key = ProcessKey{key},
                                                           .pid = pid,
                                                           .ppid = 1,
                                                           .parent = root,
                                                           .comm = j % 2 == 0 ? "even" : "odd",
                                                           .start = slice.begin,
                                                           .end = slice.end});
      ThreadSums& sums = slice.threads[{std::make_shared<Thread>(Thread{.key = ThreadKey{key},
                                                                        .tid = pid,
                                                                        .process = child,
                                                                        .start = slice.begin,
                                                                        .end = slice.end}),
                                        0}];
      sums.time[abi::kOnCpu] = length;
      sums.counters[abi::kMinorFaults] = 3;
    }
    timeline.Append(slice);
  }
  v1::Profile profile =
      BuildProfile(timeline.Whole(), root.get(), timeline.phases(), timeline.crowding());
  Analyze(profile);
  return profile;
}

RC_GTEST_PROP(Timeline, HasFewPhasesAndAnyCutAndItsRestMakeTheWhole, ()) {
  const int slices = *rc::gen::inRange(2, 150);
  const v1::Profile whole = ProfileOfBrood(slices, 1, *rc::gen::inRange(100, 2000) * 1ms);
  RC_ASSERT(whole.phases_size() <= 64 && whole.phases_size() >= std::min(slices, 22));
  RC_ASSERT(StacksAreSound(whole));
  const double at_s = whole.phases(*rc::gen::inRange(1, whole.phases_size())).start_s();
  const v1::Profile before = CutToInterval(whole, 0, at_s).value_or(v1::Profile());
  const v1::Profile after = CutToInterval(whole, at_s, whole.wall_s()).value_or(v1::Profile());
  RC_ASSERT(before.counters().minor_faults() + after.counters().minor_faults() == 3U * slices);
  RC_ASSERT(std::abs(before.time().work_s() + after.time().work_s() - whole.time().work_s()) <
            1e-6);
}

TEST(Timeline, FoldsBriefProcessesAndLosesNoCount) {
  const v1::Profile profile = ProfileOfBrood(30, 500, std::chrono::milliseconds(100));
  EXPECT_LT(profile.processes_size(), 12'000);
  EXPECT_EQ(profile.counters().minor_faults(), 45'000U);
  EXPECT_EQ(profile.usage().all().processes(), 15'001U);
  EXPECT_EQ(profile.usage().all().most_processes(), 501U);
  EXPECT_NEAR(profile.time().work_s(), 1500, 1e-6);
  EXPECT_THAT(spinctl::ProcessTree(profile, false, {}), testing::HasSubstr("odd x 7,500"));
}

// A main thread, and in each second one brief thread. Only the first thread that exits is kept.
class BriefThreads : public testing::Test {
 protected:
  // The brief thread wakes the main one, and is sampled in `stack`.
  void AddSecond(const Stack& stack) {
    const Instant begin = Instant(++count * 1s);
    Slice slice{.begin = begin, .end = begin + 1s};
    const ThreadKey key{(1ULL << 40) + count};
    const auto brief = std::make_shared<Thread>(Thread{.key = key,
                                                       .tid = 1 + count,
                                                       .process = root,
                                                       .comm = "brief",
                                                       .start = begin,
                                                       .end = slice.end});
    ThreadSums& own = slice.threads[{brief, 0}];
    own.time[abi::kOnCpu] = 20ms;
    AddSamples(own, stack);
    for (Instant tick = begin + 20ms; tick < slice.end; tick += 20ms)
      own.steps.push_back({tick, tick, 20ms, key, {}, stack, nullptr, abi::kOnCpu});
    ThreadSums& waiting = slice.threads[{main, 0}];
    waiting.time[abi::kBlockedLock] = 1s;
    waiting.AddStack({{join, key}, nullptr, abi::kBlockedLock}, {1s, 1});
    waiting.steps.push_back(
        {begin, slice.end, 20ms, main->key, key, join, nullptr, abi::kBlockedLock});
    timeline.Append(slice);
  }

  v1::Profile Profile() const {
    v1::Profile profile = BuildProfile(timeline.Whole(), root.get());
    Analyze(profile);
    return profile;
  }

  const std::shared_ptr<Process> root = std::make_shared<Process>(Process{.pid = 1});
  const std::shared_ptr<Thread> main =
      std::make_shared<Thread>(Thread{.key = ThreadKey{1ULL << 40}, .tid = 1, .process = root});
  const Stack join = StackOf({{Library("/job"), "Join"}});
  Timeline timeline{{{root}, Viewer::Everyone()}, 1};
  int count = 0;
};

TEST_F(BriefThreads, AreStillWakersOnceTheyAreMerged) {
  while (count < 20) AddSecond(StackOf({{Library("/job"), "Compute"}}));
  timeline.Close();
  const v1::Profile profile = Profile();
  ASSERT_THAT(profile.waits(0).woken_by(), testing::SizeIs(2));
  const v1::Waker& merged = profile.waits(0).woken_by(0);
  EXPECT_EQ(std::tuple(merged.tid(), merged.comm(), merged.running().name()),
            std::tuple(0, "brief", "Compute"));
  EXPECT_NEAR(merged.seconds(), 19, 1e-6);
}

TEST_F(BriefThreads, AreMergedOnlyOnceTheirStacksAreFinal) {
  const Stack loop = PendingLoop();
  while (count < 10) AddSecond(loop);
  EXPECT_EQ(Profile().processes(0).threads_size(), 11);
  ResolveAsSpin(loop);
  timeline.Close();
  EXPECT_EQ(Profile().processes(0).threads_size(), 3);
  EXPECT_EQ(Profile().usage().all().idle_threads(), 10);
}

}  // namespace
}  // namespace spind
