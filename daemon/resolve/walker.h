#pragma once

#include <list>

#include "absl/container/flat_hash_set.h"
#include "daemon/resolve/address_spaces.h"
#include "daemon/resolve/stack_store.h"

namespace spind {

// Finishes the walks that the kernel could not, and teaches it what it lacked.
class Walker {
 public:
  Walker(AddressSpaces& spaces, Readers& readers, WalkTables& tables, StackStore& store)
      : spaces_(spaces), readers_(readers), tables_(tables), store_(store) {}

  void Finish(UnfinishedStack unfinished, PendingContextRef result);

  // Tries again every walk that was waiting for a module or a rule. One that has waited too long
  // is cut short.
  void Resume();

 private:
  struct Walk {
    UnfinishedStack unfinished;
    AddressSpaceRef space;
    std::shared_ptr<const Layout> layout;  // as it was when the sample was taken
    PendingContextRef result;
    Instant started;
    std::vector<uint64_t> visited;
  };

  // False if it has to wait.
  bool Advance(Walk& walk);
  const Mapping* FindMapping(Walk& walk, uint64_t pc);
  const abi::Rule* FindRule(const ModuleRef& module, FileOffset offset);
  void Complete(Walk& walk);

  AddressSpaces& spaces_;
  Readers& readers_;
  WalkTables& tables_;
  StackStore& store_;
  std::list<Walk> waiting_;
  size_t waiting_bytes_ = 0;
  absl::flat_hash_set<std::pair<ModuleId, uint32_t>> asked_pages_;
};

}  // namespace spind
