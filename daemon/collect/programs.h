#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "bpf/abi/ledger.h"
#include "bpf/abi/stack.h"
#include "daemon/base/types.h"
#include "daemon/collect/features.h"
#include "lib/base/fd.h"

struct spind_bpf;

namespace spind {

// 49 Hz and 499 Hz, which keep in step with no round period in a job.
inline constexpr Nanos kBasePeriod(1'000'000'000 / 49);
inline constexpr Nanos kRecordingPeriod(1'000'000'000 / 499);

struct Sums {
  std::vector<std::pair<abi::SampleKey, abi::SampleSum>> samples;
  std::vector<std::pair<abi::CallKey, uint64_t>> calls;
};

using KernelLosses = std::array<uint64_t, abi::kLossKinds>;

// The loaded BPF programs, with the scheduler's tracepoints attached. Nothing is pinned, so the
// kernel removes it all when the daemon dies.
class Programs {
 public:
  static absl::StatusOr<std::unique_ptr<Programs>> Load(pid_t scope_pid, const Features& features);

  // With `adopt`, threads in scope that are not tracked yet are tracked from now on.
  absl::StatusOr<std::vector<abi::ThreadReading>> ReadThreads(bool adopt);

  // Has the next reading mark the threads of `processes`, which are all that are recorded as of
  // `time`. Younger threads take after their creators.
  void SetRecorded(absl::flat_hash_set<ProcessKey> processes, Instant time);

  // Sums fill one side while the other is emptied: swap, then take what was filled before.
  void SwapSums();
  Sums TakeSums();

  // Makes the kernel announce every stack afresh, under new hashes.
  void ForgetStacks();

  KernelLosses Losses() const;

  // For the rest of this folder.
  const spind_bpf& skeleton() const { return *skeleton_; }

 private:
  struct Destroy {
    void operator()(spind_bpf* skeleton) const;
  };

  std::unique_ptr<spind_bpf, Destroy> skeleton_;
  absl::flat_hash_set<ProcessKey> recorded_;
  size_t last_thread_count_ = 0;
};

int PossibleCpus();
// The CPUs that the node has, and how many of them fit in a thread's mask.
int PresentCpus();
int CpusInMasks();

}  // namespace spind
