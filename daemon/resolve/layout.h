#pragma once

#include "daemon/model/module.h"

namespace spind {

// The module behind one mapping, once it is known. A Backing counts in Module.mappings while it
// lives.
class Backing {
 public:
  Backing() = default;
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;
  ~Backing() {
    if (module_ && --module_->mappings == 0 && module_->on_unmapped) module_->on_unmapped();
  }

  void Set(const ModuleRef& module) {
    module_ = module;
    ++module_->mappings;
  }
  const ModuleRef& module() const { return module_; }

 private:
  ModuleRef module_;
};

struct Mapping {
  FileOffset OffsetOf(uint64_t address) const { return FileOffset{address - start + offset}; }

  uint64_t start;
  uint64_t end;
  uint64_t offset;
  uint64_t inode;
  std::shared_ptr<Backing> backing;
};

// The executable mappings of a process. Unmapping is not reported, so a mapping stays until
// another takes its place, or until we find that it has gone.
class Layout {
 public:
  // Adds `mapping`, and shortens or removes the mappings that it overlaps. False if the layout is
  // full.
  bool Add(const Mapping& mapping);

  void Remove(const std::function<bool(const Mapping&)>& is_gone);

  const Mapping* Find(uint64_t address) const;
  // A file that is still being opened may be this one, loaded again.
  bool MayHave(const ModuleRef& module) const;
  const std::vector<Mapping>& mappings() const { return mappings_; }

 private:
  std::vector<Mapping> mappings_;  // sorted, and disjoint
};

}  // namespace spind
