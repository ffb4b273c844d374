#pragma once

#include <map>

#include "absl/container/flat_hash_map.h"
#include "lib/profile/stack_sums.h"

namespace spind {

// The earliest start of some profiles.
double EarliestStart(const std::vector<v1::Profile>& profiles);
// Gives a sum the command, the job and the machine of the profile that stands for it.
void NameAfter(const v1::Profile& chief, v1::Profile& sum);
// Makes the path last as long as the profile, if it has one. What is missing is unknown.
void FillPath(google::protobuf::RepeatedPtrField<v1::StackTime>& path, double wall_s);

// Adds up the sums, processes and stacks of profiles. It leaves out the fields that analysis adds.
class Combiner {
 public:
  // `start_unix_s` is the earliest start of the profiles that will be added.
  explicit Combiner(double start_unix_s) { sum_.set_start_unix_s(start_unix_s); }

  // The numbers that one profile's threads, nodes, objects and links have in the sum.
  struct Numbers {
    v1::StackTime Of(const v1::StackTime& time) const;

    std::vector<uint32_t> threads = {0};
    std::vector<uint32_t> nodes = {0};
    std::vector<uint32_t> objects = {0};
    std::vector<uint32_t> links = {0};
  };

  // Adds the next part of a job. Processes that had not exited in the last part go on in this one.
  void Append(const v1::Profile& part);
  // Adds a profile of the same time, but for its path. The result is final if no part is appended.
  Numbers AddBeside(const v1::Profile& other);
  v1::Profile Take();

 private:
  // A thread's final number depends on all the profiles, so until the end it has an id. Ids count
  // from 1 in the order that threads are first seen.
  using ThreadId = uint32_t;

  Numbers Add(const v1::Profile& more);
  std::vector<ThreadId> AddProcesses(const v1::Profile& more, double shift_s);
  void AddStacks(const v1::Stacks& more, Numbers& numbers);

  v1::Profile sum_;
  std::map<uint32_t, int> live_processes_;
  absl::flat_hash_map<std::pair<int, uint32_t>, int> live_threads_;
  std::map<std::pair<int, int>, ThreadId> ids_;  // by the indices of a process and a thread in it
  StackSums stacks_;
  std::map<ThreadId, uint32_t> creators_;
  bool has_stacks_ = false;
  bool lacks_counts_ = false;  // some profile has ranks whose calls were not counted
};

}  // namespace spind
