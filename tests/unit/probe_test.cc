
#include "daemon/probe/pause.h"
#include "tests/unit/made_up.h"

namespace spind {
namespace {

constexpr auto kCalls = ProbedFunction::Purpose::kCalls;
constexpr ProbeCost kCost{Nanos(1000), Nanos(5000)};

// Takes a Pause through pauses of 10 ms and windows of 1,000 calls, and sums what it reports.
struct Cycle {
  // Each call in the window takes `each`, of which the probe is 1 us. `loop` may say otherwise how
  // much CPU time the pause had, and what the caller's words did.
  void Run(Nanos each, abi::LoopCounters loop = {.pause_cpu_ns = 10'000'000}) {
    pause.Begin(now);
    missed.Add(pause.TakeMissed(now += 4ms));
    pause.End(now += 6ms);
    loop.pause_ns = 10'000'000;
    loop.window_cpu_ns = 1000 * each.count();
    loop.calls = 1001;
    now += 1000 * each;
    pause.Measure({.header = {.time = static_cast<uint64_t>(now.time_since_epoch().count())},
                   .calls = 1000,
                   .emulated = 1,
                   .threads = 1,
                   .loop_counters = loop},
                  kCost);
    missed.Add(pause.TakeMissed(now));
  }

  // The estimated calls, and the blind milliseconds.
  std::pair<int64_t, int64_t> Missed() const {
    return {std::llround(missed.estimated), std::llround(1e3 * missed.blind_s)};
  }

  Pause pause{kCalls};
  Instant now{100s};
  CallCount missed;
};

auto Gives(int64_t estimated, int64_t blind_ms) { return testing::Pair(estimated, blind_ms); }

TEST(Pause, EstimatesFromTimingOnlyForLongCallsAtASteadyRate) {
  Cycle steady;
  steady.Run(5us);
  steady.Run(5us);
  EXPECT_THAT(steady.Missed(), Gives(5000, 0));
  steady.Run(11us);
  EXPECT_THAT(steady.Missed(), Gives(5000, 10));

  Cycle tiny;
  tiny.Run(1500ns);
  EXPECT_THAT(tiny.Missed(), Gives(0, 10));

  Cycle asleep;
  asleep.Run(5us, {.pause_cpu_ns = 5'000'000});
  EXPECT_THAT(asleep.Missed(), Gives(0, 10));
}

TEST(Pause, ExtrapolatesOnlyDispatchesAndOnlyForASecond) {
  Cycle calls;
  Cycle dispatches{Pause(ProbedFunction::Purpose::kIntervals)};
  for (Cycle* cycle : {&calls, &dispatches}) {
    cycle->Run(5us);
    cycle->pause.Begin(cycle->now);
    cycle->missed.Add(cycle->pause.TakeMissed(cycle->now + 60s));
  }
  EXPECT_THAT(calls.Missed(), Gives(2500, 60'000));
  EXPECT_THAT(dispatches.Missed(), Gives(252'500, 60'000));
}

TEST(Pause, ChargesAWindowForItsTrapsAndForALateDaemon) {
  Cycle cycle;
  cycle.Run(5us);
  cycle.pause.Begin(cycle.now + 30ms);
  EXPECT_EQ(cycle.pause.WindowCost(), 31ms);
}

std::pair<int64_t, int64_t> MissedWith(const abi::WatchedWord& watched_word,
                                       const abi::WatchedWord& other = {}) {
  Cycle cycle;
  cycle.Run(1500ns, {.pause_cpu_ns = 10'000'000, .watched = {watched_word, other}});
  return cycle.Missed();
}

TEST(Pause, BelievesALoopCounterOnlyAsFarAsTheTimingAllows) {
  const std::pair<int64_t, int64_t> counted(200'000, 0);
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
    EXPECT_THAT(MissedWith(doubtful), Gives(0, 10));
  }
}

TEST(Pause, GrowsWhileTheExcessLastsAndNoLonger) {
  Pause pause(kCalls);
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
