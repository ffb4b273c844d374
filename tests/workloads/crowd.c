// crowd CASE COUNT: a great many of something, until its input ends.
//   threads   a pool in which every thread wakes for a moment once in ten seconds
//   forks     COUNT processes that each fork brief children as fast as they can
#include "truth.h"
// clang-format off
#include <poll.h>
#include <sys/wait.h>
// clang-format on

static void* Doze(void* phase) {
  for (Sleep((long)phase % 1000 * 0.01);; Sleep(10)) Work(0.00002);
  return NULL;
}

static void Storm(void) {
  long forks = 0;
  for (struct pollfd input = {0, POLLIN}; poll(&input, 1, 0) == 0; ++forks) {
    if (fork() == 0) _exit(0);
    wait(NULL);
  }
  REPORT("\"forks\": %ld", forks);
  _exit(0);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 64 << 10);
  for (long i = 0; i < atol(argv[2]); ++i) {
    pthread_t thread;
    if (strcmp(argv[1], "threads") == 0) {
      if (pthread_create(&thread, &small, Doze, (void*)i) != 0) return 1;
    } else if (fork() == 0) {
      Storm();
    }
  }
  AwaitGo();
  while (wait(NULL) > 0) continue;
  return 0;
}
