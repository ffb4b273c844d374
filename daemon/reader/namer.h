#pragma once

#include "daemon/reader/cfi.h"
#include "daemon/reader/source_lines.h"
#include "daemon/reader/symbol_table.h"
#include "spind/internal/reader.pb.h"

namespace spind {

// Names places in one file. A place gets its right name or no name, never that of a neighbour.
class Namer {
 public:
  // `path` is where the file is, or was. `file` must outlive the Namer.
  Namer(ElfFile& file, const std::string& path, const internal::ModuleInfo& info);

  // It sets `bounds` to those of the function, if they are known.
  internal::Name NameOf(FileOffset offset, CfiFunction& bounds);

 private:
  std::vector<const ElfFile*> Files() const;

  ElfFile& file_;
  std::unique_ptr<ElfFile> debug_;
  std::unique_ptr<ElfFile> mini_debug_;
  SymbolTable symbols_;
  std::optional<SourceLines> lines_;
  std::map<Address, std::string_view> inferred_;
};

}  // namespace spind
