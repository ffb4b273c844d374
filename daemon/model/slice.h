#pragma once

#include <functional>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "daemon/model/selection.h"
#include "daemon/model/step.h"

namespace spind {

struct StackKey {
  const SampleContext& Resolved() const { return pending ? pending->context : context; }
  bool operator==(const StackKey&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const StackKey& key) {
    return Hash::combine(std::move(hash), key.context, key.pending, key.bucket);
  }

  SampleContext context;
  std::shared_ptr<const PendingContext> pending;  // if set, it stands in for `context`
  abi::Bucket bucket;
};

struct StackWeight {
  Nanos time{};
  uint64_t samples = 0;
};

struct CallCount {
  void Add(const CallCount& other);

  uint64_t counted = 0;
  double estimated = 0;  // further calls, estimated for the time that the probes were off
  double paused_s = 0;   // how long they were off
  // The part of that time for which there is no estimate. A pause gets its estimate only when it is
  // over, so in a later slice this is negative.
  double blind_s = 0;
  // Calls that were timed as they went over budget, and the time from the first to the last of
  // them, less that of the probes.
  double fast_calls = 0;
  double fast_s = 0;
};

using BucketTimes = std::array<Nanos, abi::kBuckets>;
using Counters = std::array<uint64_t, abi::kCounters>;

// How many processes and threads have been merged into one stand-in.
struct MergedCounts {
  uint64_t processes = 0;
  uint64_t threads = 0;
  uint64_t idle_threads = 0;
  Nanos unsampled{};  // the CPU time of the merged threads that no sample hit
};

struct ThreadSums {
  void Add(const ThreadSums& other);
  void AddStack(StackKey key, const StackWeight& weight);
  // The sum of its samples on a CPU.
  StackWeight CpuSamples() const;
  // Whether every stack has been walked, and all its locations have been looked up.
  bool IsFinal() const;

  BucketTimes time{};
  Nanos trimmed{};  // for these two, see Ledger::Step
  Nanos stolen{};
  Counters counters{};
  MergedCounts merged;
  absl::flat_hash_map<StackKey, StackWeight> stacks;
  absl::flat_hash_map<CallKey, CallCount> calls;
  Steps steps;
};

// The share of CPU time that was spent in the kernel. Like getrusage, we use the ticks only for
// this proportion.
double SystemShare(const ThreadSums& sums);

struct Losses {
  void Add(const Losses& other);

  std::array<uint64_t, abi::kLossKinds> kernel{};
  uint64_t mappings = 0;
  uint64_t shortened_stacks = 0;  // for lack of memory
};

// How busy the node's CPUs were, with any job.
struct Load {
  void Add(const Load& other);

  Nanos span{};
  // By CPU, from samples. `own` is the daemon's time, and `busy` everything else's.
  std::vector<Nanos> busy;
  std::vector<Nanos> own;
};

// All that happened between two moments.
struct Slice {
  // The key includes the owner, so that a thread's time stays with the user who owned it then.
  using Key = std::pair<std::shared_ptr<const Thread>, uid_t>;

  // Extends this slice with the slice that follows it, or with the selected part of that slice.
  void Append(const Slice& next);
  void Append(const Slice& next, const Selection& selection);
  // Drops the processes that have passed to an owner whom the viewer may not see. Their records
  // describe the new owner's program.
  void Withhold(const Viewer& viewer);
  bool IsFinal() const;
  size_t Bytes() const;
  // Thins the steps to about `count`, or to a few for each thread that ran if that is more.
  void LimitSteps(size_t count);

  // The latest process that had this id.
  std::shared_ptr<const Process> Find(pid_t pid) const;

  Instant begin;
  Instant end;
  absl::flat_hash_map<Key, ThreadSums> threads;
  Losses losses;
  Load load;              // only while the slice had threads
  bool withheld = false;  // the slice omits descendants of the target that belong to another user
};

// Joins consecutive slices into one.
Slice Concatenate(const std::vector<Slice>& slices);
bool AreFinal(const std::vector<Slice>& slices);

}  // namespace spind
