#pragma once

#include <map>

#include "absl/container/flat_hash_map.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// Adds up the sums, processes and stacks of profiles. What analysis adds to them is left out.
class Combiner {
 public:
  // The earliest start among them.
  explicit Combiner(double start_unix_s) { sum_.set_start_unix_s(start_unix_s); }

  // With `continues`, processes that had not exited in the last profile go on in this one.
  void Add(const v1::Profile& more, bool continues);
  v1::Profile Take();

 private:
  // The indices of a process, and of a thread in it.
  using Seat = std::pair<int, int>;

  std::vector<Seat> AddProcesses(const v1::Profile& more, double shift_s);
  void AddStacks(const v1::Stacks& more, const std::vector<Seat>& seats);

  v1::Profile sum_;
  std::map<uint32_t, int> live_processes_;
  absl::flat_hash_map<std::pair<int, uint32_t>, int> live_threads_;
  absl::flat_hash_map<std::string, uint32_t> frames_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> nodes_;
  // By thread, node, state, reason and waker. Threads get their numbers at the end.
  std::map<std::tuple<Seat, uint32_t, std::string, std::string, Seat>, double> times_;
  std::map<Seat, uint32_t> creators_;
  bool has_stacks_ = false;
};

}  // namespace spind
