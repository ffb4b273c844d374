#pragma once

#include <list>

#include "absl/container/flat_hash_set.h"
#include "daemon/resolve/address_spaces.h"
#include "daemon/resolve/stack_store.h"

namespace spind {

// Finishes the walks that the kernel could not, and gives the kernel the rules and mappings that it
// lacked.
class Walker {
 public:
  Walker(AddressSpaces& spaces, Readers& readers, WalkTables& tables, StackStore& store)
      : spaces_(spaces), readers_(readers), tables_(tables), store_(store) {}

  // Returns false if the stack loses its callers, because too many walks are waiting.
  bool Finish(UnfinishedStack unfinished, PendingContextRef result);

  // Retries every walk that is waiting for a module or a rule. A walk that has waited too long ends
  // with the frames that it has.
  void Resume();

 private:
  struct Walk {
    UnfinishedStack unfinished;
    AddressSpaceRef space;
    std::shared_ptr<const Layout> layout;  // as it was when the sample was taken
    PendingContextRef result;
    Instant started;
    std::vector<uint64_t> visited;
    uid_t user = 0;
  };

  // Returns false if the walk has to wait.
  bool Advance(Walk& walk);
  const Mapping* FindMapping(Walk& walk, uint64_t pc);
  const abi::Rule* FindRule(const ModuleRef& module, FileOffset offset);
  void Complete(Walk& walk);

  AddressSpaces& spaces_;
  Readers& readers_;
  WalkTables& tables_;
  StackStore& store_;
  std::list<Walk> waiting_;
  absl::flat_hash_map<uid_t, size_t> waiting_bytes_;
  absl::flat_hash_set<std::pair<ModuleId, uint32_t>> asked_pages_;
};

}  // namespace spind
