#pragma once

#include "daemon/collect/walk_tables.h"
#include "daemon/resolve/layout.h"
#include "daemon/resolve/modules.h"

namespace spind {

// One program's stay in one process: exec starts a new one.
struct AddressSpace {
  ProcessKey process;
  pid_t pid;
  pid_t tid;  // a thread to look through: the first may have exited
  Owner owner;
  // Shared with forked children and with walks in progress, so it is copied before a change.
  std::shared_ptr<Layout> layout = std::make_shared<Layout>();
  bool current = true;

  bool reading_maps = false;
  Instant maps_read_at;
  bool exec_in_progress = false;

  // What the kernel's table holds: the starts of the mappings that stacks have touched.
  std::vector<uint64_t> taught;
  uint64_t exec_id = 0;
  bool has_python = false;
};

using AddressSpaceRef = std::shared_ptr<AddressSpace>;

// Keeps track of what every process has mapped, and the kernel's copy of that in step.
class AddressSpaces {
 public:
  struct Listener {
    // A mapping's module is known and inspected. `time` is when it was mapped, or first seen.
    std::function<void(const AddressSpace&, const Mapping&, Instant time)> on_mapped;
    // Something that a walk may be waiting for has arrived.
    std::function<void()> on_progress;
  };

  AddressSpaces(BlockingPool& pool, Modules& modules, WalkTables& tables, Listener listener);

  // With no parent, the mappings are read from /proc.
  void Add(const abi::ThreadReading& thread, const AddressSpaceRef& parent, Instant time);
  void Remove(ProcessKey process);
  AddressSpaceRef Find(ProcessKey process) const;

  void OnExecBegun(ProcessKey process);
  // False if OnExecBegun was missed, so that the old program is dropped only now.
  bool OnExecDone(const abi::ThreadReading& thread);
  void OnMapped(ProcessKey process, const MappedCode& code, Instant time);

  // For when notices of mappings may have been missed. It does nothing if it ran a moment ago.
  void ReadMaps(const AddressSpaceRef& space);
  void ReadAllMaps();

  // Whether mappings of `user`'s are still being read or opened. Root means anyone's.
  bool Opening(uid_t user) const;

  void Teach(AddressSpace& space, uint64_t exec_id, const std::vector<uint64_t>& addresses);

 private:
  void Map(const AddressSpaceRef& space, const MappedCode& code, Instant time);
  void Await(const AddressSpaceRef& space, const Mapping& mapping, Instant time);
  void TeachPython(AddressSpace& space, const Mapping& mapping);
  void WriteTable(AddressSpace& space);

  struct Waiter {
    AddressSpaceRef space;
    Mapping mapping;
    Instant time;
  };

  BlockingPool& pool_;
  Modules& modules_;
  WalkTables& tables_;
  Listener listener_;
  Instant next_read_of_all_;
  absl::flat_hash_map<ProcessKey, AddressSpaceRef> spaces_;
  absl::flat_hash_map<const Backing*, std::vector<Waiter>> opening_;
};

}  // namespace spind
