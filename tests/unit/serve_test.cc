
#include "daemon/serve/rate_limiter.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

TEST(RateLimiter, RefuseAFloodUntilItIsPaidForAndServeOthers) {
  RateLimiter limiter;
  const Instant now = Clock::now();
  int served = 0;
  while (limiter.Admit("a", RateLimiter::kQuery, now).ok()) ++served;
  EXPECT_EQ(served, 2001);
  EXPECT_TRUE(limiter.Admit("b", RateLimiter::kQuery, now).ok());
  EXPECT_TRUE(limiter.Admit("a", RateLimiter::kQuery, now + std::chrono::seconds(1)).ok());
  EXPECT_NEAR(Seconds(limiter.Charge("b", 100 << 20, now)), 30, 0.1);
  EXPECT_THAT(MessageOf(limiter.Admit("b", RateLimiter::kQuery, now).status()),
              testing::HasSubstr("again in 30 s"));
}

TEST(RateLimiter, KeepRoomForQueriesWhenRecordingsAreAtTheirLimit) {
  RateLimiter limiter;
  std::vector<RateLimiter::Pass> held;
  for (int i = 0; i < 9 * 300; ++i) {
    if (auto pass = limiter.Admit(std::to_string(i / 300), RateLimiter::kRecording, Clock::now());
        pass.ok())
      held.push_back(*pass);
    if (i == 299) {
      EXPECT_EQ(held.size(), 256);
    }
  }
  EXPECT_EQ(held.size(), 2048);
  EXPECT_TRUE(limiter.Admit("other", RateLimiter::kQuery, Clock::now()).ok());
}

}  // namespace
}  // namespace spind
