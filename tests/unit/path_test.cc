#include "daemon/assemble/profile_builder.h"
#include "lib/analyze/analyze.h"
#include "tests/unit/made_up.h"

namespace spind {
namespace {

constexpr Nanos kTick(2'004'000);

// Threads of one process that take turns. Each waits for the next, and the last one works.
class Relay {
 public:
  explicit Relay(int threads) {
    for (int i = 1; i <= threads; ++i) {
      threads_.push_back(std::make_shared<Thread>(
          Thread{.key = static_cast<ThreadKey>(100 + i), .tid = i, .process = root_}));
      stacks_.push_back(StackOf({{Library("/job"), "Run" + std::to_string(i)}}));
    }
    timeline_.set_bytes_of_phases(1 << 20);
  }

  // The threads before `worker` wait, and those after it work too, though nobody waits for them.
  void Add(size_t worker, Nanos length) {
    Slice slice{.begin = now_, .end = now_ += length};
    for (size_t i = 0; i < threads_.size(); ++i) {
      ThreadSums& sums = slice.threads[{threads_[i], 0}];
      sums.time[i < worker ? abi::kBlockedLock : abi::kOnCpu] = length;
      if (i < worker)
        sums.steps.push_back({slice.begin, now_, kTick, threads_[i]->key, threads_[i + 1]->key,
                              stacks_[i], nullptr, abi::kBlockedLock});
      for (Instant tick((slice.begin.time_since_epoch() / kTick + 1) * kTick);
           i >= worker && tick < now_; tick += kTick)
        sums.steps.push_back(
            {tick, tick, kTick, threads_[i]->key, {}, stacks_[i], nullptr, abi::kOnCpu});
    }
    timeline_.Append(slice);
  }

  v1::Profile Profile() const {
    v1::Profile profile = BuildProfile(timeline_.Whole(), root_.get(), timeline_.phases());
    Analyze(profile);
    return profile;
  }
  size_t bytes() const { return timeline_.bytes(); }

 private:
  const std::shared_ptr<Process> root_ = std::make_shared<Process>(Process{.pid = 1});
  std::vector<std::shared_ptr<Thread>> threads_;
  std::vector<Stack> stacks_;
  Timeline timeline_{{{root_}, Viewer::Everyone()}};
  Instant now_;
};

double SecondsIn(const v1::Profile& profile, const std::string& function) {
  const auto& parts = profile.path().parts();
  const auto part = std::ranges::find(parts, function,
                                      [](const v1::PathPart& one) { return one.frame().name(); });
  return part == parts.end() ? 0 : part->seconds();
}

RC_GTEST_PROP(Path, SumsToTheWallTimeInEveryPhaseAndNamesOnlyTheAwaited, ()) {
  const int threads = *rc::gen::inRange(2, 6);
  Relay relay(threads);
  for (int turns = *rc::gen::inRange(1, 12); turns > 0; --turns)
    relay.Add(*rc::gen::inRange(0, threads - 1),
              std::chrono::microseconds(*rc::gen::inRange(100, 90'000)));
  const v1::Profile profile = relay.Profile();
  RC_ASSERT(StacksAreSound(profile));
  RC_ASSERT(std::abs(profile.path().seconds() - profile.wall_s()) < 1e-9);
  RC_ASSERT(SecondsIn(profile, "Run" + std::to_string(threads)) == 0.0);
  for (int i = 0; i < profile.phases_size(); ++i) {
    double left_s = profile.phases(i).end_s() - profile.phases(i).start_s();
    for (const v1::StackTime& time : profile.stacks().phases(i).sums().stacks().path())
      left_s -= time.seconds();
    RC_ASSERT(std::abs(left_s) < 1e-9);
  }
}

TEST(Path, FollowsManyHops) {
  Relay relay(50);
  relay.Add(48, 100ms);
  const v1::PathPart part = relay.Profile().path().parts(0);
  EXPECT_EQ(std::tuple(part.frame().name(), part.waits_size()), std::tuple("Run49", 48));
}

TEST(Path, KeepsItsSharesInBoundedMemory) {
  Relay relay(3);
  for (int i = 0; i < 600; ++i) relay.Add(0, 871ms), relay.Add(1, 129ms);
  EXPECT_LT(relay.bytes(), 1 << 20);
  const v1::Profile profile = relay.Profile();
  EXPECT_NEAR(SecondsIn(profile, "Run2") / profile.wall_s(), 0.129, 0.03);
  EXPECT_LT(profile.path().unknown_s(), 0.01 * profile.wall_s());
}

TEST(Path, StaysWithAThreadThatSetsThePace) {
  Relay relay(2);
  for (int i = 0; i < 20; ++i) relay.Add(0, 10ms), relay.Add(1, 10ms);
  EXPECT_NEAR(SecondsIn(relay.Profile(), "Run2"), 0.4, 0.01);
}

}  // namespace
}  // namespace spind
