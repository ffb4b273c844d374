#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>

#include "daemon/base/types.h"
#include "lib/base/status.h"

namespace spind {

// Keeps one caller from starving the others. Any thread may call.
class RateLimiter {
 public:
  enum Kind { kStatus, kQuery, kStream, kRecording, kKinds };
  // A call counts as open for as long as its pass is held.
  using Pass = std::shared_ptr<void>;

  static constexpr int kMaxOpenCalls = 3072;

  absl::StatusOr<Pass> Admit(const std::string& caller, Kind kind, Instant now);
  // Charges the caller for an answer. Returns how long the caller must wait for the next one.
  Nanos Charge(const std::string& caller, size_t bytes, Instant now);
  uint64_t refused() const;

 private:
  struct Account {
    std::array<int, kKinds> open{};
    Instant paid_until;
  };

  absl::Status Check(const Account& account, Kind kind, Instant now) const;

  mutable std::mutex mutex_;
  std::map<std::string, Account> accounts_;
  int open_ = 0;
  uint64_t refused_ = 0;
};

}  // namespace spind
