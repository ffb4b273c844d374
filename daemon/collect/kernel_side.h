#pragma once

#include <set>

#include "daemon/collect/event_stream.h"
#include "daemon/collect/samplers.h"
#include "daemon/collect/waits.h"
#include "daemon/collect/walk_tables.h"

namespace spind {

// All that the daemon holds in the kernel, opened and ready.
struct KernelSide {
  static absl::StatusOr<KernelSide> Open(pid_t scope_pid, const Features& features);

  // The CPUs that have come online. Call it when `notices` is readable.
  std::set<int> TakeNewCpus() const;
  // A CPU that goes offline loses its perf events for good. This opens new ones for the CPU, which
  // may change the descriptors of `events`.
  absl::Status StartCpu(int cpu);

  std::unique_ptr<Programs> programs;
  EventStream events;
  WalkTables tables;
  Samplers samplers;
  std::vector<StackInterrupt> stack_interrupts;  // by CPU; empty if waits get no stacks
  Fd notices;                                    // the kernel's notices of device hotplug
};

}  // namespace spind
