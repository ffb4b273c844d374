// spin KIND SECONDS: a thread alternates between work and one kind of busy-wait.
#include "truth.h"
// clang-format off
#include <sched.h>
#include <sys/syscall.h>
// clang-format on

static volatile int flag;
static volatile int finished;
static double period = 0.06;
static pthread_barrier_t turn;

__attribute__((noipa)) static void Bare(void) {
  while (!flag) continue;
}

__attribute__((noipa)) static void Pause(void) {
  while (!flag) __builtin_ia32_pause();
}

__attribute__((noipa)) static void Nops(void) {
  while (!flag) __asm__ volatile("nop; nop; nop; nop; nop; nop; nop; nop");
}

__attribute__((noipa)) static void Yield(void) {
  while (!flag) sched_yield();
}

__attribute__((noipa)) static void RawYield(void) {
  while (!flag) syscall(SYS_sched_yield);
}

__attribute__((noipa)) static void Fenced(void) {
#pragma GCC unroll 8
  while (!flag) __sync_synchronize();
}

__attribute__((noipa)) static void Relax(void) { __asm__ volatile(".rept 64; pause; .endr"); }

// These two store as they wait, like a worker that looks for a task to steal.
static volatile int attempts;

__attribute__((noipa)) static void Steal(void) {
  while (!flag) ++attempts, Relax();
}

__attribute__((noipa)) static void StealAndYield(void) {
  while (!flag) ++attempts, sched_yield();
}

__attribute__((noipa)) static long Nanoseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

__attribute__((noipa)) static void Deadline(void) {
  const long end = Nanoseconds() + (long)(period * 0.5e9);
  while (Nanoseconds() < end) continue;
}

static void* Spinner(void* wait) {
  const double born = Now();
  double spin = 0;
  for (pthread_barrier_wait(&turn); !finished; pthread_barrier_wait(&turn)) {
    const double before = CpuTime();
    ((void (*)(void))wait)();
    spin += CpuTime() - before;
    Work(period / 2);
    while (!flag) Sleep(period / 10);
    flag = 0;
  }
  REPORT("\"tid\": %d, \"life\": %f, \"cpu\": %f, \"spin\": %f", gettid(), Now() - born, CpuTime(),
         spin);
  return NULL;
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*wait)(void);
  } kinds[] = {{"bare", Bare},     {"pause", Pause},        {"nops", Nops},
               {"yield", Yield},   {"raw-yield", RawYield}, {"deadline", Deadline},
               {"fenced", Fenced}, {"steal", Steal},        {"steal-yield", StealAndYield}};
  void (*wait)(void) = NULL;
  for (size_t i = 0; argc == 3 && i < sizeof(kinds) / sizeof(kinds[0]); ++i) {
    if (strcmp(argv[1], kinds[i].name) == 0) wait = kinds[i].wait;
  }
  if (!wait) return 2;

  pthread_barrier_init(&turn, NULL, 2);
  const pthread_t spinner = Start(Spinner, wait);
  for (const double end = Now() + atof(argv[2]);;) {
    pthread_barrier_wait(&turn);
    Sleep(period);
    flag = 1;
    while (flag) Sleep(period / 10);
    if (Now() >= end) break;
  }
  finished = 1;
  pthread_barrier_wait(&turn);
  pthread_join(spinner, NULL);
  return 0;
}
