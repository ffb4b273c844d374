#include "daemon/reader/symbol_table.h"

#include <algorithm>
#include <tuple>

namespace spind {
namespace {

// Orders the aliases of one function, so that the name its callers use comes first: `free`, not
// `__libc_free`.
auto Preference(const Symbol& symbol) {
  return std::tuple(symbol.size == 0,
                    symbol.name.starts_with('_') && !symbol.name.starts_with("_Z"), !symbol.global,
                    symbol.name.size(), symbol.name);
}

}  // namespace

SymbolTable::SymbolTable(const std::vector<const ElfFile*>& files) {
  for (const ElfFile* file : files) {
    for (const uint32_t table : {SHT_DYNSYM, SHT_SYMTAB}) {
      file->ForEachSymbol(table, STT_FUNC,
                          [this](const Symbol& symbol) { symbols_.push_back(symbol); });
    }
  }
  std::sort(symbols_.begin(), symbols_.end(), [](const Symbol& a, const Symbol& b) {
    return a.address != b.address ? a.address < b.address : Preference(a) < Preference(b);
  });
  symbols_.erase(
      std::unique(symbols_.begin(), symbols_.end(),
                  [](const Symbol& a, const Symbol& b) { return a.address == b.address; }),
      symbols_.end());
  symbols_.shrink_to_fit();
}

const Symbol* SymbolTable::Preceding(Address address) const {
  const auto after = std::partition_point(symbols_.begin(), symbols_.end(),
                                          [&](const Symbol& s) { return s.address <= address; });
  return after == symbols_.begin() ? nullptr : &*std::prev(after);
}

const Symbol* SymbolTable::Holding(Address address) const {
  const Symbol* symbol = Preceding(address);
  return symbol != nullptr && address - symbol->address < symbol->size ? symbol : nullptr;
}

}  // namespace spind
