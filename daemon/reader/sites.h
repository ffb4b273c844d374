// What the readers of files and of JIT code both say about a sampled place.
#pragma once

#include <map>

#include "daemon/reader/cfi.h"
#include "spind/internal/reader.pb.h"

namespace spind {

// For a return address, `address` is that of the byte before it.
internal::CodeFacts FactsAt(ElfFile& file, Address address, bool is_return);

// Adds to a reply the instructions that `spinctl annotate` will need. The file may be gone by the
// time that we know which are hot, so each sampled place brings its own.
class PieceWriter {
 public:
  // `name` has its address. A call gets code only if it is part of a poll loop.
  void Add(ElfFile& file, CfiFunction function, bool is_return, internal::Name& name,
           internal::Reply& reply);

 private:
  // By the start of a long function, where each of its pieces starts.
  std::map<Address, std::vector<Address>> cuts_;
};

// Drops code, and then inlined functions, until the reply fits in a packet.
void FitInPacket(internal::Reply& reply);

}  // namespace spind
