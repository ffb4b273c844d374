#pragma once

#include <map>

#include "daemon/reader/elf_file.h"

namespace spind {

struct SourceLine {
  std::string inlined;  // the function that the line is in, if that is an inlined one
  std::string file;
  uint32_t line = 0;  // 0 if it is unknown
};

// Finds source files and lines in DWARF. The ELF file must outlive this object.
class SourceLines {
 public:
  explicit SourceLines(const ElfFile& file);

  // The first line is in the function that the symbol table names. Each further one is in a
  // function that the line before it has inlined.
  std::vector<SourceLine> Find(Address address);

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
