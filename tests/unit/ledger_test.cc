
#include "daemon/assemble/profile_builder.h"
#include "tests/unit/made_up.h"

namespace spind {
namespace {

RC_GTEST_PROP(Ledger, SumsToTheTimePassedWhateverItReads, ()) {
  Ledger ledger(KernelTime(0));
  uint64_t now = 0;
  for (int turn = 0; turn < 20; ++turn) {
    abi::ThreadReading reading{.bucket_since = *rc::gen::inRange<uint64_t>(0, 5000),
                               .bucket = *rc::gen::inRange<uint16_t>(0, abi::kExited + 1)};
    for (auto& ns : reading.ns) ns = *rc::gen::inRange<uint64_t>(0, 500);
    const auto passed = *rc::gen::inRange<uint64_t>(0, 300);
    const BucketTimes step = ledger.Advance(reading, KernelTime(now += passed)).time;
    RC_ASSERT(Sum(step) == Nanos(passed));
    RC_ASSERT(*std::min_element(step.begin(), step.end()) >= Nanos(0));
  }
}

RC_GTEST_PROP(Ledger, EndsExactEvenIfReadingsComeLate, ()) {
  abi::ThreadReading truth{};
  Ledger ledger(KernelTime(0));
  BucketTimes total{};
  const auto add = [&](uint64_t time) {
    const BucketTimes step = ledger.Advance(truth, KernelTime(time)).time;
    std::transform(step.begin(), step.end(), total.begin(), total.begin(), std::plus());
  };
  for (int turn = 0; turn < 30; ++turn) {
    const auto stay = *rc::gen::inRange<uint64_t>(10, 1000);
    truth.ns[truth.bucket] += stay;
    truth.bucket_since += stay;
    truth.bucket = *rc::gen::inRange<uint16_t>(0, abi::kBuckets);
    if (*rc::gen::arbitrary<bool>()) add(truth.bucket_since - *rc::gen::inRange<uint64_t>(0, 10));
  }
  truth.bucket = abi::kExited;
  add(truth.bucket_since);
  for (size_t i = 0; i < total.size(); ++i) RC_ASSERT(total[i] == Nanos(truth.ns[i]));
}

abi::ThreadReading Reading(abi::Bucket bucket, Nanos since, Nanos time) {
  return {.time = static_cast<uint64_t>(time.count()),
          .bucket_since = static_cast<uint64_t>(since.count()),
          .bucket = static_cast<uint16_t>(bucket)};
}

TEST(Ledger, CountsWhatItTrimsOnceButNotWhatALateReadingExplains) {
  Ledger ledger{Instant()};
  abi::ThreadReading late = Reading(abi::kBlockedSleep, 103ms, 104ms);
  late.ns[abi::kOnCpu] = late.bucket_since;
  EXPECT_EQ(ledger.Advance(late, Instant(100ms)).trimmed, Nanos(0));

  abi::ThreadReading wrong = late;
  wrong.ns[abi::kRunqueue] = Nanos(50ms).count();
  EXPECT_EQ(ledger.Advance(wrong, Instant(200ms)).trimmed, 50ms - 4ms);
  EXPECT_EQ(ledger.Advance(wrong, Instant(300ms)).trimmed, Nanos(0));
}

TEST(Ledger, PutsInASwitchThatTheKernelProgramsMissed) {
  abi::ThreadReading left = Reading(abi::kOnCpu, 0s, 10s);
  left.ran_ns = Nanos(2s).count();
  left.misplaced = 1;
  left.found_in = abi::kBlockedLock;
  const BucketTimes time = Ledger(Instant()).Advance(left, Instant(10s)).time;
  EXPECT_EQ(std::pair(time[abi::kOnCpu], time[abi::kBlockedLock]), std::pair(Nanos(2s), Nanos(8s)));
}

TEST(Ledger, CountsStolenTimeAsRunqueueTimeAsSoonAsThereIsCpuTimeToTakeItFrom) {
  Ledger ledger{Instant()};
  abi::ThreadReading running = Reading(abi::kOnCpu, 0s, 0s);
  const auto advance = [&](Nanos stolen, Nanos until) {
    running.stolen_ns = stolen.count();
    const Ledger::Step step = ledger.Advance(running, Instant(until));
    EXPECT_EQ(step.stolen, step.time[abi::kRunqueue]);
    EXPECT_EQ(step.trimmed, Nanos(0));
    return std::pair(step.time[abi::kOnCpu], step.stolen);
  };
  using Times = std::pair<Nanos, Nanos>;
  EXPECT_EQ(advance(30ms, 100ms), Times(70ms, 30ms));
  EXPECT_EQ(advance(60ms, 110ms), Times(0ms, 10ms));
  EXPECT_EQ(advance(60ms, 200ms), Times(70ms, 20ms));
}

// The reading catches the thread as it falls asleep, and takes it to be still running.
TEST(Ledger, TakesNoLastingHarmFromAReadingThatRacesWithASwitch) {
  Ledger ledger{Instant()};
  abi::ThreadReading asleep = Reading(abi::kBlockedSleep, 999ms, 1s);
  asleep.ns[abi::kOnCpu] = asleep.bucket_since;
  abi::ThreadReading torn = asleep;
  torn.ran_ns = asleep.bucket_since;
  torn.misplaced = 1;
  torn.found_in = abi::kOnCpu;
  EXPECT_EQ(ledger.Advance(torn, Instant(1s)).time[abi::kOnCpu], 1s);
  EXPECT_EQ(ledger.Advance(asleep, Instant(5s)).time[abi::kBlockedSleep], 4s);
}

TEST(ThreadTable, KeepsTheCpusOfALargeNode) {
  for (const auto& [cpus, list] :
       {std::pair(768, "3,704-767"), {2048, "3,704-831,2047"}, {710, "3,704-709"}}) {
    ThreadTable table = QuietThreadTable({}, cpus);
    abi::ThreadReading reading = Sleeper(1, 0, 0, Instant());
    reading.cpu_mask[0] = 1 << 3;
    reading.cpu_mask[11] = reading.cpu_mask[12] = ~0ULL;
    reading.cpu_mask[31] = 1ULL << 63;
    table.OnReadings({reading}, Instant(1s));
    EXPECT_EQ(BuildProfile(table.Cut(Instant(1s)), nullptr).processes(0).threads(0).cpus(), list);
  }
}

}  // namespace
}  // namespace spind
