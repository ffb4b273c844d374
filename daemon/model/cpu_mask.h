#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "absl/container/inlined_vector.h"
#include "bpf/abi/abi.h"

namespace spind {

// A set of CPUs. It takes no more memory than the node's number of CPUs needs.
class CpuMask {
 public:
  CpuMask() = default;
  // A kernel's mask can name CPUs that are possible but not present, so we keep only `cpus` bits.
  CpuMask(const __u64* words, int cpus) : words_(words, words + (cpus + 63) / 64) {
    if (cpus % 64 != 0) words_.back() &= (uint64_t{1} << cpus % 64) - 1;
  }

  bool Has(int cpu) const {
    return cpu >= 0 && cpu < size() && (words_[cpu / 64] >> cpu % 64 & 1) != 0;
  }
  // One more than the highest CPU that the mask has room for.
  int size() const { return static_cast<int>(64 * words_.size()); }
  std::span<const uint64_t> words() const { return {words_.data(), words_.size()}; }

  int Count() const {
    int count = 0;
    for (const uint64_t word : words_) count += std::popcount(word);
    return count;
  }

  void Add(const CpuMask& other) {
    words_.resize(std::max(words_.size(), other.words_.size()));
    for (size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
  }

 private:
  absl::InlinedVector<uint64_t, 2> words_;
};

}  // namespace spind
