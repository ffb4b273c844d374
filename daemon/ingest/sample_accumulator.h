#pragma once

#include "daemon/collect/waits.h"
#include "daemon/ledger/thread_table.h"
#include "daemon/resolve/walker.h"

namespace spind {

// Adds samples, waits and calls to the open slice, even if their stack has not arrived yet.
class SampleAccumulator {
 public:
  SampleAccumulator(ThreadTable& thread_table, StackStore& stacks, Walker& walker,
                    BlockingPool& pool, std::optional<ParkedStacks> parked)
      : threads_(thread_table), stacks_(stacks), walker_(walker), pool_(pool), parked_(parked) {}

  void Add(const Sums& sums);
  void Add(UnfinishedStack unfinished);
  void Add(const abi::Sample& sample);

  // Adds the time of each open wait in `readings`, under its wait id.
  void AddOpenWaits(const std::vector<abi::ThreadReading>& readings);

  // Returns the context that will receive the stack that created `thread`.
  PendingContextRef ExpectCreator(ThreadKey thread);

  // Asks for the stacks of the waits in `slices` that have none yet.
  void CaptureParked(const std::vector<Slice>& slices);
  // Whether a capture is under way. Reading a thread's memory can hang, so queries stop waiting for
  // a capture after a few seconds.
  bool capturing() const {
    return capturing_since_ && Clock::now() - *capturing_since_ < std::chrono::seconds(3);
  }

  // Samples that lost their stack, or whose thread is not known.
  uint64_t lost() const { return lost_; }
  uint64_t stacks_in_kernel() const { return stacks_in_kernel_; }
  uint64_t stacks_in_daemon() const { return stacks_in_daemon_; }

 private:
  struct OpenWait {
    PendingContextRef context = std::make_shared<PendingContext>();
    uint64_t last_cut = 0;
    bool asked = false;
  };

  PendingContextRef Expect(uint64_t wait_id);
  void AddTime(const abi::SampleKey& key, StackKey stack, const StackWeight& weight);
  void CaptureWanted();

  ThreadTable& threads_;
  StackStore& stacks_;
  Walker& walker_;
  BlockingPool& pool_;
  std::optional<ParkedStacks> parked_;
  absl::flat_hash_map<uint64_t, OpenWait> open_waits_;
  std::vector<uint64_t> wanted_;
  std::optional<Instant> capturing_since_;
  uint64_t cuts_ = 0;
  uint64_t lost_ = 0;
  uint64_t stacks_in_kernel_ = 0;
  uint64_t stacks_in_daemon_ = 0;
};

}  // namespace spind
