#pragma once

#include "daemon/collect/waits.h"
#include "daemon/ledger/census.h"
#include "daemon/resolve/walker.h"

namespace spind {

// Enters samples, waits and calls in the open slice, also those whose stack is still to come.
class SampleBook {
 public:
  SampleBook(Census& census, StackStore& stacks, Walker& walker, BlockingPool& pool,
             std::optional<ParkedStacks> parked)
      : census_(census), stacks_(stacks), walker_(walker), pool_(pool), parked_(parked) {}

  void Add(const Sums& sums);
  void Add(UnfinishedStack sample);
  void Add(const abi::Charge& ticketed);

  // The waits that are in progress.
  void AddClaims(const std::vector<abi::ThreadReading>& readings);

  // The stack that has just started `thread`, once it comes.
  LateTraceRef ExpectCreator(ThreadKey thread);

  // Asks for the stacks of the waits in `slice` that have none yet.
  void CaptureParked(const Slice& slice);
  // A thread's memory may never come in, and then no answer should wait for it.
  bool capturing() const {
    return capturing_since_ && Clock::now() - *capturing_since_ < std::chrono::seconds(3);
  }

  uint64_t unplaced() const { return unplaced_; }
  uint64_t stacks_in_kernel() const { return stacks_in_kernel_; }
  uint64_t stacks_in_daemon() const { return stacks_in_daemon_; }

 private:
  struct Ticket {
    LateTraceRef trace = std::make_shared<LateTrace>();
    uint64_t last_cut = 0;
    bool asked = false;
  };

  LateTraceRef Expect(uint64_t ticket);
  void AddTime(const abi::SampleKey& key, StackKey stack, const StackWeight& weight);
  void CaptureWanted();

  Census& census_;
  StackStore& stacks_;
  Walker& walker_;
  BlockingPool& pool_;
  std::optional<ParkedStacks> parked_;
  absl::flat_hash_map<uint64_t, Ticket> tickets_;
  std::vector<uint64_t> wanted_;
  std::optional<Instant> capturing_since_;
  uint64_t cuts_ = 0;
  uint64_t unplaced_ = 0;
  uint64_t stacks_in_kernel_ = 0;
  uint64_t stacks_in_daemon_ = 0;
};

}  // namespace spind
