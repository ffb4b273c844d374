#pragma once

#include "daemon/collect/event_stream.h"
#include "daemon/collect/samplers.h"
#include "daemon/collect/waits.h"
#include "daemon/collect/walk_tables.h"

namespace spind {

// All that the daemon holds in the kernel, opened and ready.
struct KernelSide {
  static absl::StatusOr<KernelSide> Open(pid_t scope_pid, const Features& features);

  // A CPU that goes offline loses its perf events for good. This gives new ones to those that have
  // come back, and may change the descriptors of `events`. Call it when `notices` is readable.
  absl::Status StartNewCpus();

  std::unique_ptr<Programs> programs;
  EventStream events;
  WalkTables tables;
  Samplers samplers;
  std::vector<Doorbell> doorbells;  // by CPU; empty if waits get no stacks
  Fd notices;                       // of devices that come and go
};

}  // namespace spind
