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

// We sample at 49 Hz and 499 Hz, so as not to fall into step with a round period in a job.
// bpf/waits.h divides the periods by up to 32.
inline constexpr Nanos kBasePeriod(1'000'000'000 / 49 / 32 * 32);
inline constexpr Nanos kRecordingPeriod(1'000'000'000 / 499 / 32 * 32);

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

  // With `adopt`, the reading also starts to track any threads in scope that are not tracked yet.
  absl::StatusOr<std::vector<abi::ThreadReading>> ReadThreads(bool adopt);

  // Sets the processes that are being recorded as of `time`. The next reading marks their threads.
  // A thread born after `time` inherits the mark from its creator.
  void SetRecorded(absl::flat_hash_set<ProcessKey> processes, Instant time);

  // The kernel fills one set of sums while we empty the other. Call SwapSums, and then TakeSums to
  // get what the kernel added before the swap.
  void SwapSums();
  Sums TakeSums();

  // Until `time`, forks and exits do not wake the daemon. It must read the ring after that.
  void StayQuietUntil(Instant time);

  // Makes the kernel announce every stack afresh, under new hashes.
  void ForgetStacks();

  KernelLosses Losses() const;
  // How long each CPU has been busy since the programs were loaded, from samples: either with the
  // daemon and its readers, or with all else.
  std::vector<Nanos> BusyTimes(bool own) const;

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
