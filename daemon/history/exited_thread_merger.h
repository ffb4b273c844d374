#pragma once

#include <map>

#include "absl/container/flat_hash_set.h"
#include "daemon/model/slice.h"

namespace spind {

// Bounds the memory that exited threads take. It keeps the first threads that exit, and some later
// ones that used much CPU time. It merges the others into stand-ins, by parent and name.
class ExitedThreadMerger {
 public:
  static constexpr size_t kKeptInARecording = 10'000;

  explicit ExitedThreadMerger(size_t max_kept) : max_kept_(max_kept) {}

  // Keeps or merges each thread that ended before `time`. `root` is the target.
  void Merge(std::vector<Slice>& phases, Instant time, const std::shared_ptr<const Process>& root);
  bool has_merged() const { return !threads_.empty(); }

 private:
  std::shared_ptr<Process> StandInFor(const Process& process,
                                      const std::shared_ptr<const Process>& root);
  std::shared_ptr<Thread> StandInFor(const Thread& thread, const std::shared_ptr<Process>& process);

  using Aliases = absl::flat_hash_map<ThreadKey, ThreadKey>;
  void RenameWakers(std::vector<Slice>& phases, Aliases merged);

  size_t max_kept_;  // busy threads are kept up to twice this number
  absl::flat_hash_set<const Thread*> kept_;
  absl::flat_hash_set<const Process*> kept_processes_;
  std::map<std::tuple<const Process*, std::string, uid_t, int>, std::shared_ptr<Process>>
      processes_;
  std::map<std::pair<const Process*, std::string>, std::shared_ptr<Thread>> threads_;
  uint64_t last_key_ = 0;
  Aliases last_merged_;
};

}  // namespace spind
