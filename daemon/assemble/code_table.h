#pragma once

#include "daemon/classify/shares.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// Adds up CPU time by instruction, and writes the hottest code into a profile.
class CodeTable {
 public:
  void Add(const Share& share);
  void WriteTo(v1::Stacks& stacks) const;

 private:
  struct Sums {
    double seconds = 0;
    double spin_s = 0;
    uint64_t samples = 0;
  };

  absl::flat_hash_map<const StackNode*, Sums> by_stack_;
};

}  // namespace spind
