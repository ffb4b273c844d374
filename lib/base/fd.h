#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "lib/base/status.h"

namespace spind {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.Release()) {}
  Fd& operator=(Fd&& other) noexcept {
    const Fd old(std::exchange(fd_, other.Release()));
    return *this;
  }
  ~Fd() {
    const int error = errno;  // close must not change an errno that is about to be reported
    if (valid()) close(fd_);
    errno = error;
  }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }

  // A path that leads to this very file, even once it has been deleted.
  std::string ProcPath() const { return "/proc/self/fd/" + std::to_string(fd_); }

  // Up to the end of the file, or `limit` bytes.
  absl::StatusOr<std::string> Read(size_t limit) const {
    std::string bytes;
    std::array<char, 16384> buffer;
    while (bytes.size() < limit) {
      const ssize_t got = read(fd_, buffer.data(), std::min(buffer.size(), limit - bytes.size()));
      if (got == 0) break;
      if (got < 0 && errno != EINTR) return SystemError("cannot read");
      if (got > 0) bytes.append(buffer.data(), got);
    }
    return bytes;
  }

 private:
  int fd_ = -1;
};

// At most the first `limit` bytes of a file.
inline absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file.valid() ? file.Read(limit) : SystemError(path);
}

}  // namespace spind
