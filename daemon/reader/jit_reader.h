#pragma once

#include <set>

#include "daemon/reader/sites.h"

namespace spind {

// Answers the daemon's questions about the JIT code of one address space. It remembers the code
// near each site, so that it can still answer about the last samples of a process that has gone.
class JitReader {
 public:
  // Returns up to `bytes` of the process's memory.
  using Memory = std::function<std::string(Address address, size_t bytes)>;

  // The reply is empty if some of the code could not be read.
  internal::Reply Answer(const internal::Request& request, const Memory& memory);

 private:
  struct Function {
    Address end;
    std::string symbol;  // empty if we only guessed the bounds
  };
  using Functions = std::map<Address, Function>;

  // The region's code within `reach` of an address. Null if that address cannot be read.
  std::unique_ptr<ElfFile> CodeAround(Address address, uint64_t reach);
  std::vector<abi::Rule> RulesOfPage(Address page);
  bool AddName(Address address, bool is_return, internal::Reply& reply);
  const Functions::value_type* FunctionAt(Address address);
  void ReadRegisteredObjects();
  void Keep(CfiFunction bounds, std::string_view symbol);

  // These three are of the question in hand.
  const internal::JitRegion* region_ = nullptr;
  const Memory* memory_ = nullptr;
  bool objects_read_ = false;

  std::map<Address, std::string> pages_;
  Functions functions_;
  std::set<std::tuple<Address, Address, uint64_t>> objects_;
  PieceWriter pieces_;
};

}  // namespace spind
