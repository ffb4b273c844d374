#pragma once

#include "daemon/model/slice.h"

namespace spind {

// Turns a thread's running totals into the time that it spent between two moments.
//
// The kernel takes a reading a little after the moment that we want, and the thread may be
// switching just then. Whatever the reading says, a step has no negative part and sums to the time
// that has passed. If one step puts time in the wrong bucket, later steps make up for it.
class Ledger {
 public:
  struct Step {
    BucketTimes time{};
    // The time that we removed or added to make the step fit, beyond what late readings explain.
    Nanos trimmed{};
    // The part of the runqueue time in which the thread held a CPU that a hypervisor had taken.
    Nanos stolen{};
  };

  explicit Ledger(Instant start) : until_(start) {}

  Step Advance(const abi::ThreadReading& reading, Instant until);

  Instant until() const { return until_; }

 private:
  Nanos NewlyTrimmed(const BucketTimes& totals, Nanos lateness);

  Instant until_;
  BucketTimes reported_{};
  Nanos worst_lateness_{};
  Nanos trimmed_{};
  Nanos stolen_{};
};

}  // namespace spind
