#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/base/types.h"
#include "lib/base/fd.h"
#include "spind/internal/reader.pb.h"

namespace spind {

// Whose permissions a job's files are read with.
struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

struct Module;

// What the readers need for the JIT code of one address space.
struct JitSources {
  uint64_t id;
  pid_t pid;
  bool asked = false;    // we have begun to open the process's memory
  bool opening = false;  // and have not finished
  std::shared_ptr<const Fd> memory;
  std::vector<uint64_t> descriptors;  // as in JitRegion
  std::weak_ptr<const Module> dump;   // its jitdump file
};

// A file that holds code, or a piece of code with no file. A file that two users map is two
// modules, because we trust a reader's answers only for its own user's jobs.
struct Module {
  enum class Kind { kFile, kVdso, kAnonymous };

  bool readable() const { return (kind != Kind::kAnonymous || jit) && error.empty(); }
  // Enough to tell apart the libraries of one process.
  uint16_t ShortId() const { return static_cast<uint16_t>(id); }

  ModuleId id;
  Kind kind;
  std::string path;  // valid UTF-8
  Owner owner;
  // An O_PATH descriptor, held only while the module is mapped. Deleting or replacing the file then
  // changes nothing.
  std::shared_ptr<const Fd> file;
  uint64_t device = 0;
  std::string error;  // why it cannot be read
  // It was never inspected, because of a load or a hang that may pass.
  bool may_recover = false;
  bool names_failed = false;
  bool inspected = false;
  bool searched = false;  // for functions to time
  internal::ModuleInfo info;

  // For anonymous code. Only the kernel's own has no `jit`.
  uint64_t anonymous_start = 0;
  uint64_t anonymous_end = 0;
  std::shared_ptr<JitSources> jit;

  int mappings = 0;
  std::function<void()> on_unmapped;  // runs when `mappings` falls to 0
  bool release_due = false;
  bool released_before = false;
  Instant first_mapped;
  Instant last_mapped;
};

using ModuleRef = std::shared_ptr<Module>;

}  // namespace spind
