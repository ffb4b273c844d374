
#include "daemon/assemble/profile_builder.h"
#include "tests/unit/made_up.h"

namespace spind {
namespace {

TEST(Selection, FollowsDescendantsPastAnExitedParentAndHidesOtherUsers) {
  ThreadTable thread_table = QuietThreadTable();
  const Instant start(1s);
  const std::vector<abi::ThreadReading> living = {Sleeper(1, 0, 7, start), Sleeper(3, 2, 7, start),
                                                  Sleeper(4, 3, 8, start), Sleeper(5, 0, 7, start)};
  thread_table.OnFork(living[0]);
  thread_table.OnFork(Sleeper(2, 1, 7, start));
  thread_table.OnFork(living[1]);
  thread_table.OnExit(Sleeper(2, 1, 7, start));
  thread_table.OnReadings(living, start + 1s);
  const Slice all = thread_table.Cut(start + 1s);

  const auto pids = [&](uid_t caller) {
    Slice part;
    part.Append(all, {{thread_table.Find(pid_t{1})}, Viewer::User(caller)});
    const v1::Profile profile = BuildProfile(part, nullptr);
    std::vector<uint32_t> found;
    for (const v1::Process& process : profile.processes()) found.push_back(process.pid());
    return std::pair(found, profile.notes_size());
  };
  EXPECT_THAT(pids(0), testing::Pair(testing::ElementsAre(1, 2, 3, 4), 0));
  EXPECT_THAT(pids(7), testing::Pair(testing::ElementsAre(1, 2, 3), 1));
}

static_assert(!std::is_default_constructible_v<Viewer> &&
              !std::is_default_constructible_v<Selection>);

TEST(Viewer, SeesOnlyItsOwnUsers) {
  const Viewer monitor = Viewer::Users({7, 8});
  EXPECT_TRUE(monitor.MaySee(8) && Viewer::User(7).MaySee(7) && Viewer::Everyone().MaySee(9));
  EXPECT_FALSE(monitor.MaySee(0) || monitor.MaySee(9) || Viewer::User(7).MaySee(8));
}

TEST(Stack, IsFinalOnceNoLocationIsPendingAndNoWalkIsUnderWay) {
  const Stack root = PendingLoop();
  const Stack leaf =
      std::make_shared<StackNode>(StackNode{root, StackOf({{Library("/job")}})->location});
  PendingContext pending{.context = {leaf}, .walks = 1};
  EXPECT_FALSE(IsFinal(leaf));
  ResolveAsSpin(root);
  EXPECT_TRUE(IsFinal(leaf));
  EXPECT_FALSE(pending.IsFinal());
  pending.walks = 0;
  EXPECT_TRUE(pending.IsFinal());
}

}  // namespace
}  // namespace spind
