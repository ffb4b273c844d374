#pragma once

#include "daemon/base/blocking_pool.h"
#include "daemon/resolve/proc_files.h"
#include "daemon/resolve/readers.h"

namespace spind {

// Every module that is mapped now, or was a moment ago.
class Modules {
 public:
  using Opened = absl::AnyInvocable<void(const ModuleRef&)>;

  Modules(BlockingPool& pool, Readers& readers) : pool_(pool), readers_(readers) {}

  // Finds the module behind a mapping, and has it inspected if it is new. A file that cannot be
  // opened still gives a module, with its name and an error. `done` may run at once.
  void Open(const MappedCode& code, Instant time, const Owner& last_known_owner, Opened done);

  // Null once the module has been forgotten.
  ModuleRef Find(ModuleId id) const;

  void Sweep(Instant now);

 private:
  using Key = std::pair<uid_t, FileVersion>;

  ModuleRef Add(Module::Kind kind, std::string_view path, Owner owner);
  void OnOpened(const std::string& path, MappedFile file, Owner owner, Opened done);

  BlockingPool& pool_;
  Readers& readers_;
  uint32_t last_id_ = 0;
  absl::flat_hash_map<ModuleId, ModuleRef> by_id_;
  absl::flat_hash_map<Key, ModuleRef> files_;
  absl::flat_hash_map<uid_t, size_t> files_of_user_;
  absl::flat_hash_map<uid_t, ModuleRef> vdsos_;
  absl::flat_hash_map<ModuleId, std::vector<Opened>> awaiting_inspection_;
};

}  // namespace spind
