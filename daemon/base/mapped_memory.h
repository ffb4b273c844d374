#pragma once

#include <sys/mman.h>

#include <memory>

#include "lib/base/status.h"

namespace spind {

struct Unmap {
  size_t bytes = 0;
  void operator()(void* address) const { munmap(address, bytes); }
};

template <typename T>
using MappedMemory = std::unique_ptr<T, Unmap>;

// Memory that the kernel shares through `fd`.
template <typename T>
absl::StatusOr<MappedMemory<T>> MapShared(int fd, size_t bytes,
                                          int protection = PROT_READ | PROT_WRITE) {
  void* address = mmap(nullptr, bytes, protection, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) return SystemError("cannot map a kernel buffer");
  return MappedMemory<T>(static_cast<T*>(address), Unmap{bytes});
}

}  // namespace spind
