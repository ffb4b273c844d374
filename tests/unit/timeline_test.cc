#include "daemon/history/timeline.h"

#include "client/views/workload.h"
#include "daemon/assemble/profile_builder.h"
#include "lib/analyze/analyze.h"
#include "lib/profile/stacks.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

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
  const v1::Profile whole =
      ProfileOfBrood(slices, 1, std::chrono::milliseconds(*rc::gen::inRange(100, 2000)));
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

}  // namespace
}  // namespace spind
