#pragma once

#include "daemon/ingest/parked_captures.h"
#include "daemon/ledger/thread_table.h"
#include "daemon/resolve/walker.h"

namespace spind {

// Adds samples, waits and calls to the open slice, even if their stack has not arrived yet.
class SampleAccumulator {
 public:
  SampleAccumulator(ThreadTable& thread_table, StackStore& stacks, Walker& walker)
      : threads_(thread_table), stacks_(stacks), walker_(walker) {}

  void Add(const Sums& sums);
  void Add(UnfinishedStack unfinished);
  void Add(const abi::Sample& sample);
  void Add(const abi::RetriesEvent& retries);

  // Adds the time of each open wait in `readings`, under its wait id. The steps since the last
  // readings join the slice only now, so that they do not keep an idle node from resting.
  void AddOpenWaits(const std::vector<abi::ThreadReading>& readings, Instant time);

  // Returns the context that will receive the stack that created `thread`.
  PendingContextRef ExpectCreator(ThreadKey thread);

  // Asks for the stacks of the waits in `slices` that have none yet.
  void CaptureParked(const std::vector<Slice>& slices, ParkedCaptures& captures);

  // Samples that lost their stack, or whose thread is not known.
  uint64_t lost() const { return lost_; }
  uint64_t stacks_in_kernel() const { return stacks_in_kernel_; }
  uint64_t stacks_in_daemon() const { return stacks_in_daemon_; }

 private:
  struct OpenWait {
    PendingContextRef context = std::make_shared<PendingContext>();
    uint64_t last_cut = 0;
    uid_t user = 0;
    bool asked = false;
  };

  PendingContextRef Expect(uint64_t wait_id);
  void AddTime(const abi::SampleKey& key, StackKey stack, const StackWeight& weight);
  void AddSteps(const abi::Sample& sample, const Stack& stack, const PendingContextRef& pending);

  ThreadTable& threads_;
  StackStore& stacks_;
  Walker& walker_;
  absl::flat_hash_map<uint64_t, OpenWait> open_waits_;
  std::vector<std::pair<uid_t, Step>> steps_;
  uint64_t cuts_ = 0;
  uint64_t lost_ = 0;
  uint64_t stacks_in_kernel_ = 0;
  uint64_t stacks_in_daemon_ = 0;
};

}  // namespace spind
