#pragma once

#include <map>

#include "daemon/reader/elf_file.h"

namespace spind {

struct SourceLine {
  std::string file;
  uint32_t line;
};

// Finds source files and lines in DWARF. The ELF file must outlive this object.
class SourceLines {
 public:
  explicit SourceLines(const ElfFile& file);

  // For inlined code, returns the line of the outermost inlined call. That line is in the function
  // that the symbol table names.
  std::optional<SourceLine> Find(Address address);

 private:
  struct End {
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
  };
  struct Scope {
    Address end;
    Dwarf_Die die;
  };
  using Scopes = std::map<Address, Scope>;

  static void AddRanges(Dwarf_Die die, Scopes& scopes);
  static void AddInlined(Dwarf_Die parent, int depth, Scopes& scopes);
  static Dwarf_Die* Holding(Scopes& scopes, Address address);

  std::unique_ptr<Dwarf, End> dwarf_;
  Scopes units_;
  std::map<Dwarf_Off, Scopes> inlined_;  // the outermost inlined calls, by unit
};

}  // namespace spind
