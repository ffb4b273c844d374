#pragma once

#include <map>

#include "bpf/abi/stack.h"
#include "daemon/reader/cfi.h"
#include "daemon/reader/namer.h"
#include "daemon/reader/sites.h"
#include "spind/internal/reader.pb.h"

namespace spind {

// Answers the daemon's questions about one file.
class ModuleReader {
 public:
  // `path` is where to look for a separate debug file.
  explicit ModuleReader(std::unique_ptr<ElfFile> file, std::string path = "")
      : file_(std::move(file)), path_(std::move(path)) {}

  internal::Reply Answer(const internal::Request& request);

  const internal::ModuleInfo& Inspect();
  std::vector<abi::Rule> RulesOfPage(uint32_t page);
  internal::CodeFacts Classify(const internal::Site& site);

 private:
  const SymbolTable& symbols();
  abi::Rule RuleWithoutCfi(Address address);
  std::optional<CfiRow> ShortGapAt(Address address);

  std::unique_ptr<ElfFile> file_;
  std::string path_;
  std::optional<internal::ModuleInfo> info_;
  std::optional<SymbolTable> symbols_;
  std::unique_ptr<Namer> namer_;
  PieceWriter pieces_;
  // The rules derived for the most recent function, whose pages tend to be asked for together.
  Address derived_for_ = 0;
  std::map<Address, abi::Rule> derived_;
};

}  // namespace spind
