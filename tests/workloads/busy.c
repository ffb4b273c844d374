// busy SECONDS: tight loops that do real work, each of which looks a little like a busy-wait.
#include "truth.h"

enum { kItems = 4096 };
static volatile int stop;
static long items[kItems];
static long counter;

__attribute__((noipa)) static long CountUntilStopped(void) {
  long x = 1;
  while (!stop) x = x * 3 + 1;
  return x;
}

__attribute__((noipa)) static long Search(void) {
  const volatile long* item = items;
  while (*item != 0) ++item;
  return item - items;
}

__attribute__((noipa)) static long ChasePointers(void) {
  long at = 0;
  while (items[at] != 0) at = items[at];
  return at;
}

__attribute__((noipa)) static long CompareAndSwap(void) {
  for (int i = 0; i < 1000; ++i) {
    long seen;
    do seen = __atomic_load_n(&counter, __ATOMIC_RELAXED);
    while (!__sync_bool_compare_and_swap(&counter, seen, seen + 1));
  }
  return counter;
}

__attribute__((noipa)) static long CountDown(void) {
  for (volatile int i = 10000; i > 0; --i) continue;
  return 0;
}

__attribute__((noipa)) static long Timestamps(void) {
  for (int i = 0; i < 100; ++i) counter += (long)Now();
  return counter;
}

static void* Stop(void* seconds) {
  Sleep(*(double*)seconds);
  stop = 1;
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  long (*const loops[])(void) = {CountUntilStopped, Search,    ChasePointers,
                                 CompareAndSwap,    CountDown, Timestamps};
  const size_t count = sizeof(loops) / sizeof(loops[0]);
  double each = atof(argv[1]) / count;
  for (long i = 0; i < kItems - 1; ++i) items[i] = i + 1;
  for (size_t i = 0; i < count; ++i) {
    stop = 0;
    const pthread_t stopper = Start(Stop, &each);
    while (!stop) loops[i]();
    pthread_join(stopper, NULL);
  }
  return 0;
}
