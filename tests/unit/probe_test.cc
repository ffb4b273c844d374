
#include "daemon/probe/pause.h"
#include "tests/unit/made_up.h"

namespace spind {
namespace {

TEST(Pause, ExtrapolatesAWindowLessItsProbesButNotTheFirstBurst) {
  const ProbeCost cost{Nanos(1000), Nanos(5000)};
  Pause pause;
  pause.Measure({.header = {.time = 100'000'000'000}, .calls = 256, .emulated = 2, .threads = 1},
                cost);
  const Instant opened = pause.Begin(Instant(100s));
  pause.End(opened);
  EXPECT_NEAR(pause.TakeMissed(opened), 20, 0.01);

  // A thousand calls in 3 ms, of which 2 ms were probes.
  const Instant tripped = opened + 3ms;
  pause.Measure({.header = {.time = 100'013'000'000}, .calls = 1000, .emulated = 2, .threads = 1},
                cost);
  pause.Begin(tripped);
  EXPECT_NEAR(pause.TakeMissed(tripped + 4ms), 4000, 1);
  pause.End(tripped + 10ms);
  EXPECT_NEAR(pause.TakeMissed(tripped + 1s), 6000, 1);
  EXPECT_EQ(pause.TakeMissed(tripped + 2s), 0);
}

// The calls in a pause of 10 ms and in the 10 ms after the next window, where each took 1.5 us.
std::pair<double, double> MissedWith(const abi::WatchedWord& watched_word,
                                     const abi::WatchedWord& other = {}) {
  const ProbeCost cost{Nanos(1000)};
  Pause pause;
  const Instant opened = pause.Begin(Instant(100s));
  pause.End(opened);
  const double before = pause.TakeMissed(opened);
  pause.Measure({.header = {.time = 100'011'500'000},
                 .calls = 1000,
                 .emulated = 1,
                 .threads = 1,
                 .loop_counters = {10'000'000, 10'000'000, 1'500'000, 1001, {watched_word, other}}},
                cost);
  const Instant tripped = opened + 2ms;
  pause.Begin(tripped);
  const double corrected = before + pause.TakeMissed(tripped);
  return {std::round(corrected), std::round(pause.TakeMissed(tripped + 10ms))};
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
  Instant now(100s);
  const auto next = [&](Nanos after) {
    const Instant begun = now + after;
    pause.End(now = pause.Begin(begun));
    return now - begun;
  };
  EXPECT_EQ(next(0s), 10ms);
  EXPECT_EQ(next(1ms), 15ms);
  for (int i = 0; i < 10; ++i) next(1ms);
  EXPECT_EQ(next(1ms), 500ms);
  EXPECT_EQ(next(5s), 10ms);
}

}  // namespace
}  // namespace spind
