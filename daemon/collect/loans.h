// The daemon's side of bpf/lent.bpf.c.
#pragma once

#include "daemon/collect/programs.h"

namespace spind {

// The memory of jobs that one lane has lent. It takes all of it back when it is destroyed.
class Loans {
 public:
  Loans(int map, abi::Lender& lender) : map_(map), lender_(lender) { lender_.count = 0; }
  Loans(const Loans&) = delete;
  Loans& operator=(const Loans&) = delete;
  ~Loans();

  // Lends what the last pass asked for, and returns whether any of it was new. This may block for
  // ever. Once the lane is full, more memory is lent as unreadable if `or_nothing`, or not at all.
  bool Lend(bool or_nothing);
  bool is_full() const { return is_full_; }

 private:
  int map_;
  abi::Lender& lender_;
  std::vector<abi::LoanKey> lent_;
  uint32_t used_ = 0;
  bool is_full_ = false;
};

}  // namespace spind
