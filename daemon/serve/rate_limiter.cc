#include "daemon/serve/rate_limiter.h"

#include <fmt/format.h>

#include <cmath>

namespace spind {
namespace {

// Every rank of a job may start `spinctl run` at once, which asks for the status and then records.
constexpr std::array<int, RateLimiter::kKinds> kMaxOpenOfCaller = {256, 16, 16, 256};
constexpr std::array<const char*, RateLimiter::kKinds> kKindNames = {"status queries", "queries",
                                                                     "live views", "recordings"};
// The limit for streams and recordings. The rest of kMaxOpenCalls is kept for queries, which end
// soon.
constexpr int kMaxLastingCalls = 2048;

// Each call and each byte costs the caller some time. A caller may run up to kSavings ahead of the
// clock.
constexpr Nanos kCostOfCall = std::chrono::milliseconds(10);
constexpr double kBytesASecond = 2 << 20;
constexpr Nanos kSavings = std::chrono::seconds(20);

}  // namespace

absl::Status RateLimiter::Check(const Account& account, Kind kind, Instant now) const {
  if (account.open[kind] >= kMaxOpenOfCaller[kind]) {
    return absl::ResourceExhaustedError(
        fmt::format("you have {} {} open, which is the limit. End one first", account.open[kind],
                    kKindNames[kind]));
  }
  if (account.paid_until > now + kSavings) {
    return absl::ResourceExhaustedError(fmt::format(
        "you have asked for more than the limit of {} answers or {} MB a second. Try again in {} s",
        std::chrono::seconds(1) / kCostOfCall, kBytesASecond / (1 << 20),
        std::ceil(Seconds(account.paid_until - now - kSavings))));
  }
  if (open_ >= (kind <= kQuery ? kMaxOpenCalls : kMaxLastingCalls))
    return absl::ResourceExhaustedError(
        fmt::format("the daemon has {} calls open, which is the limit. Try again later", open_));
  return absl::OkStatus();
}

absl::StatusOr<RateLimiter::Pass> RateLimiter::Admit(const std::string& caller, Kind kind,
                                                     Instant now) {
  const std::lock_guard lock(mutex_);
  std::erase_if(accounts_, [&](const auto& entry) {
    return entry.second.paid_until < now && entry.second.open == decltype(Account::open){};
  });
  Account& account = accounts_[caller];
  if (absl::Status status = Check(account, kind, now); !status.ok()) {
    ++refused_;
    return status;
  }
  account.paid_until = std::max(account.paid_until, now) + kCostOfCall;
  ++account.open[kind];
  ++open_;
  return Pass(&account, [this, kind](Account* own) {
    const std::lock_guard closing(mutex_);
    --own->open[kind];
    --open_;
  });
}

Nanos RateLimiter::Charge(const std::string& caller, size_t bytes, Instant now) {
  const std::lock_guard lock(mutex_);
  Instant& paid_until = accounts_[caller].paid_until;
  paid_until = std::max(paid_until, now) + FromSeconds(static_cast<double>(bytes) / kBytesASecond);
  return std::max(Nanos(0), paid_until - now - kSavings);
}

uint64_t RateLimiter::refused() const {
  const std::lock_guard lock(mutex_);
  return refused_;
}

}  // namespace spind
