#pragma once

#include "daemon/classify/spin.h"
#include "daemon/model/slice.h"

namespace spind {

// A part of a thread's time.
struct Share {
  const SampleContext* context;  // an empty one for time that no sample stands for
  abi::Bucket bucket;
  double seconds;
  uint64_t samples;
  Activity activity;  // if it is on a CPU
};

// The time in each bucket is exact. Samples only say in what proportions to split it, so the
// shares always sum to the ledger. They point into `sums`.
std::vector<Share> SharesOf(const ThreadSums& sums);

// In some runtimes a worker that finishes early goes straight to its idle wait. The part of that
// wait which falls inside the parallel regions is sync spin. `threads` are those of one process.
void SplitEarlyFinishes(const Module& runtime, std::vector<std::vector<Share>>& threads);

}  // namespace spind
