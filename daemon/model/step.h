#pragma once

#include <vector>

#include "bpf/abi/ledger.h"
#include "daemon/model/stack.h"

namespace spind {

// A sample or a wait, with its time. The path is made from steps. A tick is a multiple of a step's
// period, and each thread has a step at every tick, unless that was lost.
struct Step {
  // In place of a bucket: waits that timed out one after another, until `waker` ended the last.
  static constexpr auto kRetries = abi::kBuckets;

  const Stack& ResolvedStack() const { return pending ? pending->context.stack : stack; }
  ThreadKey ResolvedWaker() const {
    return pending && waker == ThreadKey{} ? pending->context.waker : waker;
  }
  bool IsAtTick() const;

  Instant from;
  Instant until;     // the same as `from` for a sample on a CPU
  Nanos period;      // 0 for a wait that had not ended
  ThreadKey thread;  // this and `waker` stay the same when threads are merged into stand-ins
  ThreadKey waker{};
  Stack stack;
  std::shared_ptr<const PendingContext> pending;  // if set, it stands in for `stack`
  abi::Bucket bucket;
};

// One thread's steps, in the order that they ended.
using Steps = std::vector<Step>;

// A later report of the last wait replaces the earlier one.
void AddStep(Steps& steps, Step step);

// Doubles each step's period until it is at least `period`, and drops the steps that are then at no
// tick. The last step and the long waits just before it stay, because they tell of a hang.
void Thin(Steps& steps, Nanos period);

}  // namespace spind
