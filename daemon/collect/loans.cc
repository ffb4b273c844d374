#include "daemon/collect/loans.h"

#include <bpf/bpf.h>
#include <sys/uio.h>

#include <bit>
#include <span>

namespace spind {

Loans::~Loans() {
  for (const abi::LoanKey& key : lent_) bpf_map_delete_elem(map_, &key);
}

// If the pid is another process's by now, the wait is over, and no capture uses what we have read.
bool Loans::Lend(bool or_nothing) {
  const size_t before = lent_.size();
  const size_t count = std::min<size_t>(std::exchange(lender_.count, 0), abi::kMaxLoanRequests);
  for (const abi::LoanKey& key : std::span(lender_.requests, count)) {
    abi::Loan loan{used_, 0};
    if (lent_.size() == abi::kMaxLoans || bpf_map_lookup_elem(map_, &key, &loan) == 0) continue;
    const bool fits = key.bytes <= abi::kLentBytes - used_;
    is_full_ = is_full_ || !fits || lent_.size() + 1 == abi::kMaxLoans;
    if (!fits && !or_nothing) continue;
    const iovec to{lender_.memory + used_, key.bytes};
    const iovec from{std::bit_cast<void*>(key.address), key.bytes};
    if (fits)
      loan.bytes =
          std::max<ssize_t>(0, process_vm_readv(static_cast<pid_t>(key.pid), &to, 1, &from, 1, 0));
    used_ += loan.bytes;
    bpf_map_update_elem(map_, &key, &loan, BPF_ANY);
    lent_.push_back(key);
  }
  return lent_.size() > before;
}

}  // namespace spind
