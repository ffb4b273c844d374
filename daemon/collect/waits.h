// The daemon's side of taking the stacks of waiting threads. bpf/waits.h explains the method.
#pragma once

#include <vector>

#include "daemon/base/mapped_memory.h"
#include "daemon/collect/programs.h"

namespace spind {

// A perf buffer on each CPU that nobody reads. Writing to it raises an interrupt on that CPU.
struct StackInterrupt {
  Fd event;
  MappedMemory<char> memory;
};

// Returns an empty StackInterrupt for an offline CPU.
absl::StatusOr<StackInterrupt> InstallStackInterrupt(const Programs& programs, int cpu);

// A copyable handle that asks the kernel for the stacks of threads that are still waiting.
class ParkedStacks {
 public:
  explicit ParkedStacks(const Programs& programs);

  // The stacks arrive as events. This call may block for ever. Only one thread may be in each lane.
  void Capture(uint32_t lane, const std::vector<uint64_t>& wait_ids) const;

 private:
  // Returns the waits that are left because the lane had no room for more memory.
  std::vector<uint64_t> CaptureSome(uint32_t lane, std::vector<uint64_t> left) const;

  // Only for a kernel on which the memory of jobs has to be lent.
  std::shared_ptr<abi::Lender> lenders_;
  int loans_;
  int iterator_;
  int lanes_;
  int wanted_;
};

}  // namespace spind
