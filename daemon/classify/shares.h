#pragma once

#include "daemon/classify/spin.h"
#include "daemon/model/slice.h"

namespace spind {

// A part of a thread's time.
struct Share {
  const SampleContext* context;  // empty for time that no sample stands for
  abi::Bucket bucket;
  double seconds;
  uint64_t samples;
  Activity activity;  // set only for time on a CPU
};

// Splits a thread's time among its stacks. The time in each bucket is exact, and samples give only
// the proportions, so the shares always sum to the ledger. The shares point into `sums`.
std::vector<Share> SharesOf(const ThreadSums& sums);

// In some runtimes a worker that finishes early goes straight to its idle wait. This reclassifies
// the part of that wait which falls inside parallel regions as sync spin. `threads` holds the
// shares of each thread of one process.
void SplitEarlyFinishes(const Module& runtime, std::vector<std::vector<Share>>& threads);

}  // namespace spind
