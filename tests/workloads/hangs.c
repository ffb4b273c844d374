// hangs CASE: stops for ever, in a deadlock or for a good reason.
#include "truth.h"
// clang-format off
#include <pty.h>
#include <semaphore.h>
// clang-format on

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;
static sem_t never;
static volatile int flag;

__attribute__((noipa)) static void* Forwards(void* unused) {
  pthread_mutex_lock(&first);
  pthread_barrier_wait(&both);
  pthread_mutex_lock(&second);
  return NULL;
}

__attribute__((noipa)) static void* Backwards(void* unused) {
  pthread_mutex_lock(&second);
  pthread_barrier_wait(&both);
  pthread_mutex_lock(&first);
  return NULL;
}

__attribute__((noipa)) static void* Needy(void* unused) {
  pthread_mutex_lock(&first);
  return NULL;
}

__attribute__((noipa)) static void Forgotten(void) {
  sem_wait(&never);
  flag = 1;
}

__attribute__((noipa)) static void PollForEver(void) {
  while (!flag) __builtin_ia32_pause();
}

static void* Sleeper(void* unused) { return Sleep(1000), NULL; }
static void* Worker(void* unused) { return Work(1000), NULL; }

int main(int argc, char** argv) {
  const char* name = argc > 1 ? argv[1] : "";
  pthread_barrier_init(&both, NULL, 2);
  sem_init(&never, 0, 0);
  REPORT("\"ready\": %d", getpid());
  if (strcmp(name, "locks") == 0) Start(Worker, NULL), Start(Backwards, NULL), Forwards(NULL);
  if (strcmp(name, "join") == 0) pthread_mutex_lock(&first), pthread_join(Start(Needy, NULL), NULL);
  if (strcmp(name, "forgotten") == 0) Forgotten();
  if (strcmp(name, "polls") == 0) PollForEver();
  if (strcmp(name, "sleeps") == 0) Sleeper(NULL);
  if (strcmp(name, "awaits-sleeper") == 0) Start(Sleeper, NULL), Forgotten();
  if (strcmp(name, "awaits-worker") == 0) Start(Worker, NULL), Forgotten();
  if (strcmp(name, "input") == 0) getchar();
  if (strcmp(name, "terminal") == 0) {
    int outer = 0, inner = 0;
    if (openpty(&outer, &inner, NULL, NULL, NULL) != 0 || read(inner, &outer, 1) < 0) abort();
  }
  return 2;
}
