#pragma once

#include "daemon/collect/walk_tables.h"
#include "daemon/resolve/layout.h"
#include "daemon/resolve/modules.h"

namespace spind {

// The address space of one program in one process. Exec starts a new one.
struct AddressSpace {
  ProcessKey process;
  pid_t pid;
  pid_t tid;  // the thread whose /proc entry we read, since the first thread may have exited
  Owner owner;
  // Shared with forked children and with walks in progress, so it is copied before a change.
  std::shared_ptr<Layout> layout = std::make_shared<Layout>();
  bool current = true;
  // Set if the process exited in this program. It still gets the runtimes that we find later.
  std::shared_ptr<Process> exited;

  bool reading_maps = false;
  Instant maps_read_at;
  bool exec_in_progress = false;

  // When the process's code last changed, and in which thread. A check for mappings that have gone
  // follows every change.
  Instant changed_at;
  pid_t changed_by = 0;
  bool check_due = false;
  Instant next_check;

  // We read the maps again later if a module may recover.
  bool retry_due = false;
  Nanos retry_delay{};

  // The start addresses of the mappings in the kernel's table: those that stacks have touched.
  std::vector<uint64_t> taught;
  uint64_t exec_id = 0;
  bool has_python = false;
  std::shared_ptr<JitSources> jit;
};

using AddressSpaceRef = std::shared_ptr<AddressSpace>;

// Tracks what every process has mapped, and keeps the kernel's copy up to date.
class AddressSpaces {
 public:
  struct Listener {
    // Called once a mapping's module has been inspected. `time` is when the mapping was made, or
    // first seen.
    std::function<void(const AddressSpace&, const Mapping&, Instant time)> on_mapped;
    // Something that a walk may be waiting for has arrived.
    std::function<void()> on_progress;
    // Called before we drop mappings. It must hand over the samples that were taken in them.
    std::function<void()> before_unmapping;
    // The layout has been checked against the process's real mappings.
    std::function<void(const AddressSpace&)> on_checked;
  };

  AddressSpaces(Loop& loop, UserPools& pools, Modules& modules, WalkTables& tables,
                Listener listener);

  // With no parent, the mappings are read from /proc.
  void Add(const abi::ThreadReading& thread, const AddressSpaceRef& parent, Instant time);
  void OnExit(const std::shared_ptr<Process>& process);
  AddressSpaceRef Find(ProcessKey process) const;

  void OnExecBegun(ProcessKey process);
  // Returns false if we missed OnExecBegun. In that case, this call drops the old program.
  bool OnExecDone(const abi::ThreadReading& thread);
  void OnMapped(ProcessKey process, const MappedCode& code, Instant time);
  // With `at_once`, it does not wait to see whether more changes follow.
  void OnCodeShrank(ProcessKey process, pid_t tid, bool at_once);

  // Reads /proc again, for when we may have missed a mapping. It does nothing if it ran a moment
  // ago.
  void ReadMaps(const AddressSpaceRef& space);
  void ReadAllMaps();

  // Whether any of `user`'s mappings are still being read or opened. Root stands for every user.
  bool Opening(uid_t user) const;

  void Teach(AddressSpace& space, uint64_t exec_id, const std::vector<uint64_t>& addresses);

 private:
  void Remove(ProcessKey process);
  void Map(const AddressSpaceRef& space, const MappedCode& code, Instant time);
  void Await(const AddressSpaceRef& space, const Mapping& mapping, Instant time);
  void RetryLater(const AddressSpaceRef& space);
  void CheckSoon(const AddressSpaceRef& space, pid_t changed_by);
  void CheckAfter(const AddressSpaceRef& space, Nanos delay);
  void Check(const AddressSpaceRef& space);
  void DropUnmapped(AddressSpace& space, const Layout& before, const Maps& maps);
  void TeachPython(AddressSpace& space, const Mapping& mapping);
  void NoteJitSource(const AddressSpaceRef& space, const Mapping& mapping);
  void WriteTable(AddressSpace& space);

  struct Waiter {
    AddressSpaceRef space;
    Mapping mapping;
    Instant time;
  };

  Loop& loop_;
  UserPools& pools_;
  Modules& modules_;
  WalkTables& tables_;
  Listener listener_;
  Instant next_read_of_all_;
  uint64_t last_jit_ = 0;
  absl::flat_hash_map<ProcessKey, AddressSpaceRef> spaces_;
  absl::flat_hash_map<const Backing*, std::vector<Waiter>> opening_;
};

}  // namespace spind
