// churn CASE NUMBER: jobs that strain the accounts.
//   spinners COUNT   threads, one after another, that each only spin for half a millisecond
//   threads COUNT    threads, one after another, that do nothing
//   pause SECONDS    one poll loop
//   naps COUNT       processes that work in one function and sleep in another, until input ends
//   waits COUNT      threads that each sleep for a second in one function, and then in another
#include "truth.h"
// clang-format off
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
// clang-format on

static volatile sig_atomic_t flag;
static double spin;

__attribute__((noipa)) static void Pause(void) {
  const double before = CpuTime();
  while (!flag) __builtin_ia32_pause();
  spin += CpuTime() - before;
}

static void* Spinner(void* unused) {
  Pause();
  return unused;
}

static void Spinners(int count) {
  for (int i = 0; i < count; ++i) {
    flag = 0;
    const pthread_t thread = Start(Spinner, NULL);
    Sleep(0.0005);
    flag = 1;
    pthread_join(thread, NULL);
  }
}

static void* Nothing(void* unused) { return unused; }

static void Threads(int count) {
  for (int i = 0; i < count; ++i) pthread_join(Start(Nothing, NULL), NULL);
}

static void Raise(int number) { flag = number; }

static void PauseFor(int seconds) {
  signal(SIGALRM, Raise);
  alarm(seconds);
  Pause();
}

__attribute__((noipa)) static void Nap(double seconds) {
  Sleep(seconds);
  __asm__ volatile("");  // so that the call is no jump
}

static void Naps(int count) {
  volatile int* over = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < count; ++i) {
    if (fork() != 0) continue;
    while (!*over) Work(0.003), Nap(0.05);
    _exit(0);
  }
  getchar();
  *over = 1;
  while (wait(NULL) > 0) continue;
}

static void* TwoWaits(void* number) {
  char name[16];
  snprintf(name, sizeof(name), "waiter%d", (int)(long)number);
  pthread_setname_np(pthread_self(), name);
  Nap(1);
  Sleep(1);
  return NULL;
}

static void Waits(int count) {
  pthread_t threads[count];
  for (long i = 0; i < count; ++i) threads[i] = Start(TwoWaits, (void*)i);
  for (int i = 0; i < count; ++i) pthread_join(threads[i], NULL);
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)(int);
  } cases[] = {{"spinners", Spinners},
               {"threads", Threads},
               {"pause", PauseFor},
               {"naps", Naps},
               {"waits", Waits}};
  for (size_t i = 0; argc == 3 && i < sizeof(cases) / sizeof(cases[0]); ++i) {
    if (strcmp(argv[1], cases[i].name) != 0) continue;
    cases[i].run(atoi(argv[2]));
    REPORT("\"spin\": %f, \"cpu\": %f", spin, ReadClock(CLOCK_PROCESS_CPUTIME_ID));
    return 0;
  }
  return 2;
}
