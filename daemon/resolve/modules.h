#pragma once

#include "daemon/base/user_pools.h"
#include "daemon/resolve/proc_files.h"
#include "daemon/resolve/readers.h"

namespace spind {

// Every module that is mapped now, or was a moment ago. An open file prevents an unmount, and keeps
// its blocks after it is deleted. So we let go of a module's file as soon as nothing maps it, and
// keep only what we have learnt about it.
class Modules {
 public:
  using Opened = absl::AnyInvocable<void(const ModuleRef&)>;

  // `ask_last_questions` runs before a file is released. It must hand the readers every question
  // that the samples so far have raised.
  Modules(Loop& loop, UserPools& pools, Readers& readers, Readers& name_readers,
          std::function<void()> ask_last_questions);
  ~Modules();
  Modules(const Modules&) = delete;
  Modules& operator=(const Modules&) = delete;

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
  void Hold(Module& module, Fd file);
  void OnUnmapped(Module& module);
  void Release(const ModuleRef& module);

  Loop& loop_;
  UserPools& pools_;
  Readers& readers_;
  Readers& name_readers_;
  std::function<void()> ask_last_questions_;
  uint32_t last_id_ = 0;
  absl::flat_hash_map<ModuleId, ModuleRef> by_id_;
  absl::flat_hash_map<Key, ModuleRef> files_;
  absl::flat_hash_map<uid_t, size_t> files_of_user_;
  absl::flat_hash_map<uid_t, ModuleRef> vdsos_;
  absl::flat_hash_map<ModuleId, std::vector<Opened>> awaiting_inspection_;
};

}  // namespace spind
