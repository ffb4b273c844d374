#pragma once

#include <vector>

#include "daemon/reader/elf_file.h"

namespace spind {

// Finds functions by address. The files must outlive the table.
class SymbolTable {
 public:
  explicit SymbolTable(const std::vector<const ElfFile*>& files);

  // The last function that starts at or before `address`, however far away.
  const Symbol* Preceding(Address address) const;

  // The function that really holds `address`, going by its size.
  const Symbol* Holding(Address address) const;

 private:
  std::vector<Symbol> symbols_;
};

}  // namespace spind
