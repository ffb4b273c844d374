#pragma once

#include "daemon/history/slice.h"
#include "daemon/history/spin.h"

namespace spind {

// A part of a thread's time.
struct Share {
  const Trace* trace;  // an empty one for time that no sample stands for
  abi::Bucket bucket;
  double seconds;
  uint64_t samples;
  Activity activity;  // if it is on a CPU
};

// The time in each bucket is exact. Samples only say in what proportions to split it, so the
// shares always sum to the ledger. They point into `sums`.
std::vector<Share> SharesOf(const ThreadSums& sums);

}  // namespace spind
