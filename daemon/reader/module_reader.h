#pragma once

#include <map>

#include "bpf/abi/stack.h"
#include "daemon/reader/symbol_table.h"
#include "spind/internal/reader.pb.h"

namespace spind {

// Answers the daemon's questions about one file.
class ModuleReader {
 public:
  explicit ModuleReader(std::unique_ptr<ElfFile> file) : file_(std::move(file)) {}

  internal::Reply Answer(const internal::Request& request);

  internal::ModuleInfo Inspect() const;
  std::vector<abi::Rule> RulesOfPage(uint32_t page);
  internal::CodeFacts Classify(const internal::Site& site);

 private:
  const SymbolTable& symbols();
  abi::Rule RuleWithoutCfi(Address address);
  uint64_t PaddingAt(Address address);

  std::unique_ptr<ElfFile> file_;
  std::optional<SymbolTable> symbols_;
  // For the last function that needed them: its pages tend to be asked for together.
  Address derived_for_ = 0;
  std::map<Address, abi::Rule> derived_;
};

}  // namespace spind
