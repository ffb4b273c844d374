#pragma once

#include "daemon/model/slice.h"

namespace spind {

// Turns a thread's running totals into the time spent between two moments.
//
// A reading is taken a little after the moment that it is for, while the thread may be switching.
// Whatever it says, the result has no negative part and sums to the time that has passed. An error
// in one step is made good in later ones.
class Ledger {
 public:
  explicit Ledger(Instant start) : until_(start) {}

  BucketTimes Advance(const abi::ThreadReading& reading, Instant until);

  Instant until() const { return until_; }

 private:
  Instant until_;
  BucketTimes reported_{};
};

}  // namespace spind
