#pragma once

#include "bpf/abi/stack.h"
#include "daemon/reader/elf_file.h"

namespace spind {

struct CfiRow {
  abi::Rule rule;
  Address end;
};

// The rule that .eh_frame gives for `address`, if there is one.
std::optional<CfiRow> FindCfiRow(ElfFile& file, Address address);

// Adds to a page's rules one that holds from `start`, unless it only repeats the last.
void AppendRule(abi::Rule rule, uint64_t start, std::vector<abi::Rule>& rules);

struct CfiFunction {
  Address start;
  Address end;
};

// The bounds of the function around `address`, which even a stripped file keeps.
std::optional<CfiFunction> FindCfiFunction(const ElfFile& file, Address address);

}  // namespace spind
