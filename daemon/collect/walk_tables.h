#pragma once

#include <deque>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "daemon/base/mapped_memory.h"
#include "daemon/collect/programs.h"

namespace spind {

// The tables that the kernel uses to walk stacks. The daemon's own walks read the same rules. The
// tables of rules and mappings have a fixed size. If a walk misses an entry that we have dropped,
// the daemon adds it again.
class WalkTables {
 public:
  static absl::StatusOr<WalkTables> Open(const Programs& programs);

  // `rules` must be sorted, and the first must start at 0.
  void AddPage(ModuleId module, uint32_t page, std::span<const abi::Rule> rules);
  const abi::Rule* FindRule(ModuleId module, FileOffset offset) const;

  void SetMappings(ProcessKey process, const abi::MappingTable& table);
  void DropMappings(ProcessKey process);

  void SetPython(ProcessKey process, const abi::PythonRuntime& python) const;
  void DropPython(ProcessKey process) const;

 private:
  void DropAllPages();

  int pages_map_ = -1;
  int mappings_map_ = -1;
  int pythons_map_ = -1;
  MappedMemory<abi::Rule> rules_;
  uint32_t rules_used_ = 0;
  absl::flat_hash_map<std::pair<ModuleId, uint32_t>, abi::PageRules> pages_;
  std::deque<ProcessKey> mapped_;  // the least recently updated process comes first
  size_t max_mapped_ = 0;
};

}  // namespace spind
