// paged_out FILE: a thread waits on a stack that is mapped from FILE, and that is not in memory.
#include "truth.h"
// clang-format off
#include <fcntl.h>
#include <sys/mman.h>
// clang-format on

static void* Wait(void* unused) {
  pause();
  return unused;
}

int main(int argc, char** argv) {
  enum { kBytes = 1 << 20 };
  const int file = argc > 1 ? open(argv[1], O_RDWR | O_CREAT, 0600) : -1;
  if (ftruncate(file, kBytes) != 0) abort();
  void* stack = mmap(NULL, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, kBytes);
  pthread_t thread;
  if (pthread_create(&thread, &attributes, Wait, NULL) != 0) abort();
  Sleep(0.3);
  if (msync(stack, kBytes, MS_SYNC) != 0 || madvise(stack, kBytes, MADV_DONTNEED) != 0 ||
      posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) != 0) {
    abort();
  }
  AwaitGo();
  return 0;
}
