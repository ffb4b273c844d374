#pragma once

#include <map>

#include "daemon/base/mapped_memory.h"
#include "daemon/collect/events.h"
#include "lib/base/fd.h"

struct perf_event_mmap_page;

namespace spind {

// Reports executable mappings as they are made, from perf's side-band records. The kernel has no
// tracepoint for them, and not every kernel allows fentry.
class MappingFeed {
 public:
  // Unless `whole_node` is set, the feed covers only the threads given to Follow and their
  // descendants.
  explicit MappingFeed(bool whole_node) : whole_node_(whole_node) {}

  // Does nothing for a CPU that is offline.
  absl::Status Start(int cpu);

  absl::Status Follow(pid_t tid);

  // Each is readable when it has records.
  std::vector<int> fds() const;

  // Returns how many records the kernel had to drop.
  uint64_t Drain(std::vector<Event>& events);

 private:
  struct Buffer {
    Fd event;
    MappedMemory<perf_event_mmap_page> memory;
  };

  bool whole_node_;
  std::map<int, Buffer> buffers_;  // by CPU
  std::vector<Fd> followers_;
};

}  // namespace spind
