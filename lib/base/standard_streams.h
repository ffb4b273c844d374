#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <vector>

namespace spind {

// If the program started with a standard stream closed, its next socket would get that number, and
// then its messages. So each closed stream gets a placeholder. Writing to it fails as before, and a
// program that we exec finds the stream closed again.
inline void ReserveStandardStreams() {
  int fd = 0;
  do {
    fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
  } while (fd >= 0 && fd <= STDERR_FILENO);
  close(fd);
}

// The descriptors beyond the standard streams, and one that was open only to list them. glibc 2.28
// has no call that closes them all.
inline std::vector<int> FurtherDescriptors() {
  std::vector<int> further;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    if (const int fd = std::stoi(entry.path().filename()); fd > STDERR_FILENO)
      further.push_back(fd);
  }
  return further;
}

}  // namespace spind
