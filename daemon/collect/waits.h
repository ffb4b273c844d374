// What stacks of waiting threads need from user space. bpf/waits.h has the method.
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

// An offline CPU gets an empty one.
absl::StatusOr<StackInterrupt> InstallStackInterrupt(const Programs& programs, int cpu);

// A copyable handle for asking after threads that are still waiting.
class ParkedStacks {
 public:
  explicit ParkedStacks(const Programs& programs);

  // The stacks come as events. It may block for ever; only one thread at a time may call it.
  void Capture(const std::vector<uint64_t>& wait_ids) const;

 private:
  int iterator_;
  int wanted_;
};

}  // namespace spind
