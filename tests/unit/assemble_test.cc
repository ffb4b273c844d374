
#include "daemon/assemble/profile_builder.h"
#include "daemon/assemble/snapshot.h"
#include "tests/unit/made_up.h"

namespace spind {
namespace {

TEST(Snapshot, DoesNotChangeWithTheRecordsAndStacksThatItWasTakenOf) {
  ThreadTable table = QuietThreadTable();
  abi::ThreadReading reading = Sleeper(1, 0, 0, Instant());
  reading.bucket = abi::kOnCpu;
  table.OnReadings({reading}, Instant(1s));
  const Stack loop = PendingLoop();
  const auto open_wait = std::make_shared<PendingContext>(PendingContext{{loop}});
  table.SumsOf(ThreadKey{1})->AddStack({{}, open_wait, abi::kOnCpu}, {1s, 1});
  const std::shared_ptr<Process> process = table.Find(pid_t{1});
  process->command = "before";
  const Snapshot snapshot =
      Snapshot::Take({table.Cut(Instant(1s))}, {{process}, Viewer::Everyone()});

  process->command = "after";
  ResolveAsSpin(loop);
  open_wait->Offer({}, false);
  const v1::Profile profile = BuildProfile(snapshot.slices[0], snapshot.root.get());
  EXPECT_TRUE(snapshot.slices[0].IsFinal());
  EXPECT_EQ(profile.command(), "before");
  EXPECT_EQ(profile.sampling().unclassified_s(), 1);
  EXPECT_EQ(profile.stacks().frames(0).name(), "job+0x0");
}

TEST(Profile, SaysSoIfMuchTimeWasTrimmed) {
  for (const auto& [trimmed, notes] : {std::pair(Nanos(500'000), 0), {30ms, 1}}) {
    ThreadTable table = QuietThreadTable();
    table.OnReadings({Sleeper(1, 0, 0, Instant())}, Instant(1s));
    table.SumsOf(ThreadKey{1})->trimmed = trimmed;
    EXPECT_THAT(
        BuildProfile(table.Cut(Instant(1s)), nullptr).notes(),
        testing::AllOf(testing::SizeIs(notes),
                       testing::Each(testing::HasSubstr("did not match the clock, so 30 ms"))));
  }
}

}  // namespace
}  // namespace spind
