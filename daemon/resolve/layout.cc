#include "daemon/resolve/layout.h"

#include <algorithm>

namespace spind {
namespace {

constexpr size_t kMaxMappings = 8192;

}  // namespace

bool Layout::Add(const Mapping& mapping) {
  const auto first = std::partition_point(mappings_.begin(), mappings_.end(),
                                          [&](const Mapping& m) { return m.end <= mapping.start; });
  const auto last = std::partition_point(first, mappings_.end(),
                                         [&](const Mapping& m) { return m.start < mapping.end; });
  std::vector<Mapping> pieces;
  if (first != last && first->start < mapping.start)
    pieces.emplace_back(*first).end = mapping.start;
  pieces.push_back(mapping);
  if (first != last && std::prev(last)->end > mapping.end) {
    Mapping& tail = pieces.emplace_back(*std::prev(last));
    tail.offset = Raw(tail.OffsetOf(mapping.end));
    tail.start = mapping.end;
  }
  if (mappings_.size() + pieces.size() - (last - first) > kMaxMappings) return false;
  mappings_.insert(mappings_.erase(first, last), pieces.begin(), pieces.end());
  return true;
}

void Layout::Remove(const std::function<bool(const Mapping&)>& is_gone) {
  std::erase_if(mappings_, is_gone);
}

const Mapping* Layout::Find(uint64_t address) const {
  const auto found = std::partition_point(mappings_.begin(), mappings_.end(),
                                          [&](const Mapping& m) { return m.end <= address; });
  return found != mappings_.end() && found->start <= address ? &*found : nullptr;
}

bool Layout::MayHave(const ModuleRef& module) const {
  return std::ranges::any_of(mappings_, [&](const Mapping& mapping) {
    return !mapping.backing->module() || mapping.backing->module() == module;
  });
}

}  // namespace spind
