#include "daemon/collect/walk_tables.h"

#include <algorithm>

#include "daemon/collect/skeleton.h"

namespace spind {

absl::StatusOr<WalkTables> WalkTables::Open(const Programs& programs) {
  const auto& maps = programs.skeleton().maps;
  auto rules = MapShared<abi::Rule>(bpf_map__fd(maps.rules), abi::kMaxRules * sizeof(abi::Rule));
  RETURN_IF_ERROR(rules.status());
  WalkTables tables;
  tables.rules_ = *std::move(rules);
  tables.pages_map_ = bpf_map__fd(maps.rule_pages);
  tables.mappings_map_ = bpf_map__fd(maps.mapping_tables);
  tables.pythons_map_ = bpf_map__fd(maps.pythons);
  tables.max_mapped_ = bpf_map__max_entries(maps.mapping_tables);
  return tables;
}

void WalkTables::AddPage(ModuleId module, uint32_t page, std::span<const abi::Rule> rules) {
  const uint32_t left_in_arena = abi::kRulesPerArena - rules_used_ % abi::kRulesPerArena;
  if (rules.size() > left_in_arena) rules_used_ += left_in_arena;
  if (rules_used_ + rules.size() > abi::kMaxRules || pages_.size() == abi::kMaxRulePages) {
    DropAllPages();
  }
  const abi::PageRules place{rules_used_, static_cast<uint32_t>(rules.size())};
  std::copy(rules.begin(), rules.end(), rules_.get() + rules_used_);
  rules_used_ += place.count;
  pages_[{module, page}] = place;
  const abi::PageKey key{Raw(module), page};
  bpf_map_update_elem(pages_map_, &key, &place, BPF_ANY);
}

void WalkTables::DropAllPages() {
  for (const auto& [page, place] : pages_) {
    const abi::PageKey key{Raw(page.first), page.second};
    bpf_map_delete_elem(pages_map_, &key);
  }
  pages_.clear();
  rules_used_ = 0;
}

const abi::Rule* WalkTables::FindRule(ModuleId module, FileOffset offset) const {
  const auto found = pages_.find({module, Raw(offset) >> abi::kRulePageShift});
  if (found == pages_.end()) return nullptr;
  const abi::Rule* first = rules_.get() + found->second.first;
  return std::partition_point(first + 1, first + found->second.count,
                              [&](const abi::Rule& rule) {
                                return rule.start <= Raw(offset) % abi::kRulePageBytes;
                              }) -
         1;
}

void WalkTables::SetMappings(ProcessKey process, const abi::MappingTable& table) {
  std::erase(mapped_, process);
  if (mapped_.size() == max_mapped_) DropMappings(mapped_.front());
  mapped_.push_back(process);
  bpf_map_update_elem(mappings_map_, &process, &table, BPF_ANY);
}

void WalkTables::SetPython(ProcessKey process, const abi::PythonRuntime& python) const {
  bpf_map_update_elem(pythons_map_, &process, &python, BPF_ANY);
}

void WalkTables::DropPython(ProcessKey process) const {
  bpf_map_delete_elem(pythons_map_, &process);
}

void WalkTables::DropMappings(ProcessKey process) {
  if (std::erase(mapped_, process) > 0) bpf_map_delete_elem(mappings_map_, &process);
}

}  // namespace spind
