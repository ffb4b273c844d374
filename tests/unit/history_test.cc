#include "daemon/history/history.h"

#include <numeric>

#include "daemon/assemble/profile_builder.h"
#include "daemon/classify/shares.h"
#include "daemon/ledger/thread_table.h"
#include "daemon/probe/pause.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

Nanos Sum(const BucketTimes& times) {
  return std::accumulate(times.begin(), times.end(), Nanos(0));
}

RC_GTEST_PROP(Ledger, SumsToTheTimePassedWhateverItReads, ()) {
  Ledger ledger(KernelTime(0));
  uint64_t now = 0;
  for (int turn = 0; turn < 20; ++turn) {
    abi::ThreadReading reading{.bucket_since = *rc::gen::inRange<uint64_t>(0, 5000),
                               .bucket = *rc::gen::inRange<uint16_t>(0, abi::kExited + 1)};
    for (auto& ns : reading.ns) ns = *rc::gen::inRange<uint64_t>(0, 500);
    const auto passed = *rc::gen::inRange<uint64_t>(0, 300);
    const BucketTimes step = ledger.Advance(reading, KernelTime(now += passed));
    RC_ASSERT(Sum(step) == Nanos(passed));
    RC_ASSERT(*std::min_element(step.begin(), step.end()) >= Nanos(0));
  }
}

RC_GTEST_PROP(Ledger, EndsExactEvenIfReadingsComeLate, ()) {
  abi::ThreadReading truth{};
  Ledger ledger(KernelTime(0));
  BucketTimes total{};
  const auto add = [&](uint64_t time) {
    const BucketTimes step = ledger.Advance(truth, KernelTime(time));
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

abi::ThreadReading Sleeper(uint32_t pid, uint32_t parent, uid_t uid, Instant born) {
  const auto time = static_cast<uint64_t>(born.time_since_epoch().count());
  return {.thread_key = pid,
          .process_key = pid,
          .parent_key = parent,
          .tracked_since = time,
          .time = time,
          .bucket_since = time,
          .tid = pid,
          .pid = pid,
          .uid = uid,
          .bucket = abi::kBlockedSleep};
}

ThreadTable QuietThreadTable() {
  return ThreadTable(Instant(), {[](auto&&...) {}, [](auto&&...) {}});
}

RC_GTEST_PROP(History, StaysInBoundsAndLosesNoTimeThatItStillCovers, ()) {
  const auto limit = *rc::gen::inRange<size_t>(20'000, 200'000);
  ThreadTable thread_table = QuietThreadTable();
  History history(limit);
  std::vector<abi::ThreadReading> threads(*rc::gen::inRange(1, 8));
  for (size_t i = 0; i < threads.size(); ++i) threads[i] = Sleeper(i + 1, 0, 0, Instant());
  Instant now;
  for (int cut = 0; cut < 40; ++cut) {
    now += milliseconds(*rc::gen::inRange(1, 3000));
    thread_table.OnReadings(threads, now);
    history.Add(thread_table.Cut(now));
    RC_ASSERT(history.bytes() <= limit);
  }
  const Nanos asked = milliseconds(*rc::gen::inRange(1, 60'000));
  const Slice slice = history.Since(now - asked, {Target(), Viewer::Everyone()});
  RC_ASSERT(slice.end - slice.begin >= std::min(asked, history.span()));
  RC_ASSERT(slice.threads.size() == threads.size());
  for (const auto& [key, sums] : slice.threads)
    RC_ASSERT(Sum(sums.time) == slice.end - slice.begin);
}

RC_GTEST_PROP(Shares, SumToTheLedgerInEveryBucket, ()) {
  ThreadSums sums;
  for (Nanos& time : sums.time) time = Nanos(*rc::gen::inRange(0, 1'000'000));
  for (uint64_t waker = 0; waker < 12; ++waker) {
    sums.AddStack({{.waker = ThreadKey{waker}},
                   nullptr,
                   static_cast<abi::Bucket>(*rc::gen::inRange<int>(0, abi::kBuckets))},
                  {Nanos(*rc::gen::inRange(1, 1'000'000)), 1});
  }
  std::array<double, abi::kBuckets> shared{};
  for (const Share& share : SharesOf(sums)) shared[share.bucket] += share.seconds;
  for (size_t i = 0; i < shared.size(); ++i)
    RC_ASSERT(std::abs(shared[i] - Seconds(sums.time[i])) < 1e-12);
}

TEST(Selection, FollowsDescendantsPastAnExitedParentAndHidesOtherUsers) {
  ThreadTable thread_table = QuietThreadTable();
  const Instant start(seconds(1));
  const std::vector<abi::ThreadReading> living = {Sleeper(1, 0, 7, start), Sleeper(3, 2, 7, start),
                                                  Sleeper(4, 3, 8, start), Sleeper(5, 0, 7, start)};
  thread_table.OnFork(living[0]);
  thread_table.OnFork(Sleeper(2, 1, 7, start));
  thread_table.OnFork(living[1]);
  thread_table.OnExit(Sleeper(2, 1, 7, start));
  thread_table.OnReadings(living, start + seconds(1));
  const Slice all = thread_table.Cut(start + seconds(1));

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

TEST(Pause, ExtrapolatesAWindowLessItsProbesButNotTheFirstBurst) {
  const ProbeCost cost{Nanos(1000), Nanos(5000)};
  Pause pause;
  pause.Measure({.header = {.time = 100'000'000'000}, .calls = 256, .emulated = 2, .threads = 1},
                cost);
  const Instant opened = pause.Begin(Instant(seconds(100)));
  pause.End(opened);
  EXPECT_NEAR(pause.TakeMissed(opened), 20, 0.01);

  // A thousand calls in 3 ms, of which 2 ms were probes.
  const Instant tripped = opened + milliseconds(3);
  pause.Measure({.header = {.time = 100'013'000'000}, .calls = 1000, .emulated = 2, .threads = 1},
                cost);
  pause.Begin(tripped);
  EXPECT_NEAR(pause.TakeMissed(tripped + milliseconds(4)), 4000, 1);
  pause.End(tripped + milliseconds(10));
  EXPECT_NEAR(pause.TakeMissed(tripped + seconds(1)), 6000, 1);
  EXPECT_EQ(pause.TakeMissed(tripped + seconds(2)), 0);
}

// The calls in a pause of 10 ms and in the 10 ms after the next window, where each took 1.5 us.
std::pair<double, double> MissedWith(const abi::WatchedWord& watched_word,
                                     const abi::WatchedWord& other = {}) {
  const ProbeCost cost{Nanos(1000)};
  Pause pause;
  const Instant opened = pause.Begin(Instant(seconds(100)));
  pause.End(opened);
  const double before = pause.TakeMissed(opened);
  pause.Measure({.header = {.time = 100'011'500'000},
                 .calls = 1000,
                 .emulated = 1,
                 .threads = 1,
                 .loop_counters = {10'000'000, 10'000'000, 1'500'000, 1001, {watched_word, other}}},
                cost);
  const Instant tripped = opened + milliseconds(2);
  pause.Begin(tripped);
  const double corrected = before + pause.TakeMissed(tripped);
  return {std::round(corrected), std::round(pause.TakeMissed(tripped + milliseconds(10)))};
}

TEST(Pause, BelievesALoopCounterOnlyAsFarAsTheTimingAllows) {
  const std::pair counted(200'000.0, 200'000.0);
  EXPECT_EQ(MissedWith({.step = 1, .jump = 200'000, .period = 1}), counted);
  EXPECT_EQ(MissedWith({.step = -8, .jump = -16'000, .period = 100}), counted);
  EXPECT_EQ(MissedWith({.step = 8, .jump = 8'000'000, .period = 1},
                       {.step = 1, .jump = 200'000, .period = 1}),
            counted);
  for (const abi::WatchedWord& doubtful : std::vector<abi::WatchedWord>{
           {.step = 1, .jump = 200'000, .period = 1, .changed_at = abi::kErratic},
           {.step = 1, .jump = 200'000},
           {.step = 3, .jump = 200'000, .period = 1},
           {.step = 1, .jump = -200'000, .period = 1},
           {.step = 1, .jump = 0, .period = 1},
           {.step = 1, .jump = 10'000, .period = 1},
           {.step = 1, .jump = 9'000'000, .period = 1}}) {
    EXPECT_EQ(MissedWith(doubtful), std::pair(20.0, 20'000.0));
  }
}

TEST(Pause, GrowsWhileTheExcessLastsAndNoLonger) {
  Pause pause;
  Instant now(seconds(100));
  const auto next = [&](Nanos after) {
    const Instant begun = now + after;
    pause.End(now = pause.Begin(begun));
    return now - begun;
  };
  EXPECT_EQ(next(seconds(0)), milliseconds(10));
  EXPECT_EQ(next(milliseconds(1)), milliseconds(15));
  for (int i = 0; i < 10; ++i) next(milliseconds(1));
  EXPECT_EQ(next(milliseconds(1)), milliseconds(500));
  EXPECT_EQ(next(seconds(5)), milliseconds(10));
}

}  // namespace
}  // namespace spind
