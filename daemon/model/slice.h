#pragma once

#include <functional>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "daemon/model/selection.h"
#include "daemon/model/stack.h"

namespace spind {

struct StackKey {
  const SampleContext& Resolved() const { return pending ? pending->context : context; }
  bool operator==(const StackKey&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const StackKey& key) {
    return Hash::combine(std::move(hash), key.context, key.pending, key.bucket);
  }

  SampleContext context;
  std::shared_ptr<const PendingContext> pending;  // instead of `trace`
  abi::Bucket bucket;
};

struct StackWeight {
  Nanos time{};
  uint64_t samples = 0;
};

struct CallCount {
  uint64_t counted = 0;
  double estimated = 0;  // on top of those, while the probes were off
};

using BucketTimes = std::array<Nanos, abi::kBuckets>;
using Counters = std::array<uint64_t, abi::kCounters>;

// How many records an entry has taken the place of.
struct MergedCounts {
  uint64_t processes = 0;
  uint64_t threads = 0;
  uint64_t idle_threads = 0;
  Nanos unsampled{};  // the CPU time of those that no sample hit
};

struct ThreadSums {
  void Add(const ThreadSums& other);
  void AddStack(StackKey key, const StackWeight& weight);
  // The sum of its samples on a CPU.
  StackWeight CpuSamples() const;
  // Whether every stack has been walked, and all its locations have been looked up.
  bool IsFinal() const;

  BucketTimes time{};
  Nanos trimmed{};  // see Ledger::Step
  Counters counters{};
  MergedCounts merged;
  absl::flat_hash_map<StackKey, StackWeight> stacks;
  absl::flat_hash_map<CallKey, CallCount> calls;
};

// As getrusage has it: the ticks give the proportion of system time, and nothing more.
double SystemShare(const ThreadSums& sums);

struct Losses {
  void Add(const Losses& other);

  std::array<uint64_t, abi::kLossKinds> kernel{};
  uint64_t mappings = 0;
};

// All that happened between two moments.
struct Slice {
  // What a thread did while it had another owner stays that owner's.
  using Key = std::pair<std::shared_ptr<const Thread>, uid_t>;

  // Extends this slice by the one that follows it, or by the selected part of that.
  void Append(const Slice& next);
  void Append(const Slice& next, const Selection& selection);
  // Drops the processes that have passed to an owner whom the caller may not see, since their
  // records now tell of that owner's program.
  void Withhold(const Viewer& viewer);
  bool IsFinal() const;
  size_t Bytes() const;

  // The latest process that had this id.
  std::shared_ptr<const Process> Find(pid_t pid) const;

  Instant begin;
  Instant end;
  absl::flat_hash_map<Key, ThreadSums> threads;
  Losses losses;
  bool withheld = false;  // it leaves out descendants of the target that are another user's
};

// Slices that follow each other, as one.
Slice Concatenate(const std::vector<Slice>& slices);
bool AreFinal(const std::vector<Slice>& slices);

}  // namespace spind
