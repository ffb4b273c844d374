#pragma once

#include "daemon/collect/event_stream.h"
#include "daemon/collect/samplers.h"
#include "daemon/probe/call_probes.h"
#include "daemon/resolve/walker.h"

namespace spind {

// The kernel's side, opened and ready.
struct KernelSide {
  static absl::StatusOr<KernelSide> Open(pid_t scope_pid, const Features& features);

  std::unique_ptr<Programs> programs;
  EventStream events;
  WalkTables tables;
  std::vector<Fd> samplers;
};

// Turns what the kernel reports into slices of history. It belongs to the event loop's thread.
class Collector {
 public:
  Collector(EventLoop& loop, BlockingPool& pool, KernelSide kernel, const Features& features,
            size_t max_stack_bytes);

  // Takes on the threads that are running already. With `follow`, the mapping feed is told of each.
  absl::Status Adopt(bool follow);

  // Takes in the events that are waiting.
  void CatchUp() { Drain(Clock::now()); }

  // Everything since the last cut.
  Slice Cut();

  // Frees what is no longer needed. Call it about once a second.
  void Sweep();

  // Whether all that has been cut so far of `user`'s jobs is resolved. Root means everyone's.
  bool Settled(uid_t user);

  const Census& census() const { return census_; }
  const Programs& programs() const { return *kernel_.programs; }
  const Losses& losses() const { return losses_; }
  size_t stack_bytes() const { return stacks_.bytes(); }
  uint64_t stacks_in_kernel() const { return stacks_in_kernel_; }
  uint64_t stacks_in_daemon() const { return stacks_in_daemon_; }

 private:
  void Drain(Instant until);
  void Handle(Instant time, const Forked& event);
  void Handle(Instant time, const Execed& event);
  void Handle(Instant time, const Exited& event);
  void Handle(Instant time, const Unmapped& event);
  void Handle(Instant time, const MappedCode& event);
  void Handle(Instant time, const AnnouncedStack& event);
  void Handle(Instant time, UnfinishedStack& event);
  void Handle(Instant time, const abi::OverBudgetEvent& event);
  void OnProcess(const std::shared_ptr<Process>& process, const abi::ThreadReading& thread,
                 bool forked);
  void ForgetProgram(ProcessKey process, Instant time);
  void AddSums(const Sums& sums);
  Losses TakeLosses();

  EventLoop& loop_;
  BlockingPool& pool_;
  KernelSide kernel_;
  Readers readers_;
  Modules modules_;
  AddressSpaces spaces_;
  StackStore stacks_;
  Walker walker_;
  Census census_;
  std::optional<CallProbes> probes_;

  // The stacks that the kernel has announced, by hash: under its present salt, and the last.
  std::array<absl::flat_hash_map<uint64_t, Stack>, 2> announced_;
  Losses losses_;
  uint64_t unplaced_samples_ = 0;
  bool adopt_again_ = false;
  bool drain_due_ = false;
  int sweeps_ = 0;
  uint64_t stacks_in_kernel_ = 0;
  uint64_t stacks_in_daemon_ = 0;
};

}  // namespace spind
