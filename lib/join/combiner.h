#pragma once

#include <map>

#include "absl/container/flat_hash_map.h"
#include "lib/profile/stack_sums.h"

namespace spind {

// Adds up the sums, processes and stacks of profiles. It leaves out the fields that analysis adds.
class Combiner {
 public:
  // `start_unix_s` is the earliest start of the profiles that will be added.
  explicit Combiner(double start_unix_s) { sum_.set_start_unix_s(start_unix_s); }

  // With `continues`, processes that had not exited in the last profile go on in this one.
  void Add(const v1::Profile& more, bool continues);
  // Of profiles that do not continue each other, only the path of the one with this index is kept.
  void KeepPathOf(size_t index) { path_of_ = index; }
  v1::Profile Take();

 private:
  // A thread's final number depends on all the profiles, so until the end it has an id. Ids count
  // from 1 in the order that threads are first seen.
  using ThreadId = uint32_t;

  std::vector<ThreadId> AddProcesses(const v1::Profile& more, double shift_s);
  void AddStacks(const v1::Stacks& more, const std::vector<ThreadId>& ids, bool with_path);

  v1::Profile sum_;
  std::map<uint32_t, int> live_processes_;
  absl::flat_hash_map<std::pair<int, uint32_t>, int> live_threads_;
  std::map<std::pair<int, int>, ThreadId> ids_;  // by the indices of a process and a thread in it
  StackSums stacks_;
  std::map<ThreadId, uint32_t> creators_;
  bool has_stacks_ = false;
  size_t added_ = 0;
  size_t path_of_ = 0;
};

}  // namespace spind
