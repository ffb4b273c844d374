#pragma once

#include <fcntl.h>
#include <unistd.h>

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

}  // namespace spind
