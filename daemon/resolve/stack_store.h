#pragma once

#include "absl/container/flat_hash_set.h"
#include "daemon/collect/events.h"
#include "daemon/resolve/modules.h"
#include "daemon/resolve/stack.h"

namespace spind {

// Makes stacks from raw frames, and has a reader look at each location once.
class StackStore {
 public:
  StackStore(Modules& modules, Readers& readers, size_t max_bytes);

  // Past the limit on memory, a new stack keeps only its innermost frames, which decide on spin.
  Stack Intern(const RawStack& raw);

  // Asks about the locations that are new since the last call.
  void DescribeNew();
  // Whether any of those questions about code that `user` runs is still open. Root means anyone.
  bool Describing(uid_t user) const;

  // Frees what nothing else refers to.
  void Sweep();
  size_t bytes() const;

 private:
  using LocationKey = std::tuple<Location::Kind, ModuleId, uint64_t, bool>;
  using NodeKey = std::pair<const StackNode*, const Location*>;

  LocationRef Locate(Location::Kind kind, const ModuleRef& module, uint64_t offset, bool is_return);
  Stack Push(const Stack& caller, const LocationRef& location);
  void Describe(const ModuleRef& module, std::vector<LocationRef> locations);

  Modules& modules_;
  Readers& readers_;
  size_t max_bytes_;
  absl::flat_hash_map<LocationKey, LocationRef> locations_;
  absl::flat_hash_map<NodeKey, Stack> nodes_;
  absl::flat_hash_map<ModuleRef, std::vector<LocationRef>> undescribed_;
  absl::flat_hash_map<uid_t, int> open_questions_;
};

}  // namespace spind
