// chain HOW WAIT CYCLES [HALVED]: A waits for B, and B for C, while a bystander computes.
//
// In each cycle A sleeps in Think. C runs Before meanwhile, for nine times as long as the wait.
// Then A asks B, B asks C, and C runs During. HOW is lock, spin, pipe, socket or tcp; with the last
// three, B and C are processes. HALVED names a function that gets half as much to do.
// If C loses its CPU and is late, that cycle waits for Before and not for Think. The report says
// so.
#include "truth.h"
// clang-format off
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
// clang-format on

struct Signal {
  sem_t semaphore;
  volatile int flag;
  int ends[2];
};

static struct Signal to_b, to_c, from_c, from_b;
static const char* how;
static double before_s, during_s;
static int cycles;
static volatile int done;
// The last cycle in which C was asked, and the last in which it was late. They count from 1.
static volatile struct { int asked, late; } * last;

static int Is(const char* name) { return strcmp(how, name) == 0; }

static void Connect(int* ends) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  ends[1] = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (void*)&address, size) || listen(listener, 1) ||
      getsockname(listener, (void*)&address, &size) || connect(ends[1], (void*)&address, size) ||
      setsockopt(ends[1], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)))
    abort();
  ends[0] = accept(listener, NULL, NULL);
}

static void Prepare(struct Signal* signal) {
  sem_init(&signal->semaphore, 0, 0);
  if (Is("pipe") && pipe(signal->ends) != 0) abort();
  if (Is("socket") && socketpair(AF_UNIX, SOCK_STREAM, 0, signal->ends) != 0) abort();
  if (Is("tcp")) Connect(signal->ends);
}

static void Give(struct Signal* signal) {
  signal->flag = 1;
  if (Is("lock")) sem_post(&signal->semaphore);
  if (signal->ends[1] && write(signal->ends[1], "", 1) != 1) abort();
}

__attribute__((noipa)) static void Poll(struct Signal* signal) {
  while (!signal->flag) sched_yield();
}

__attribute__((noipa)) static void Take(struct Signal* signal) {
  char byte = 0;
  if (Is("spin")) Poll(signal);
  if (Is("lock")) sem_wait(&signal->semaphore);
  if (signal->ends[0] && read(signal->ends[0], &byte, 1) != 1) abort();
  signal->flag = 0;
}

// Work would overshoot a tenth of a millisecond.
__attribute__((noipa)) static void Churn(double seconds) {
  unsigned long x = 1;
  for (const double end = Now() + seconds; Now() < end;) {
    for (int i = 0; i < 1000; ++i) x = (x ^ x >> 7) * 6364136223846793005UL + 1;
    __asm__ volatile("" : "+r"(x));
  }
}

#define NAMED(name, call)                                     \
  __attribute__((noipa)) static double name(double seconds) { \
    const double start = Now();                               \
    call(seconds);                                            \
    return Now() - start;                                     \
  }
NAMED(Before, Churn)
NAMED(During, Churn)
NAMED(Think, Sleep)
NAMED(StandBy, Churn)

// C has a CPU to itself, and the others share one.
static void Settle(const char* name, int place) {
  cpu_set_t cpus;
  prctl(PR_SET_NAME, name);
  sched_getaffinity(0, sizeof(cpus), &cpus);
  for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus) && seen++ != place) CPU_CLR(cpu, &cpus);
  }
  sched_setaffinity(0, sizeof(cpus), &cpus);
}

static void* RunC(void* unused) {
  Settle("C", 1);
  double before = 0, during = 0;
  for (int i = 1; i <= cycles; ++i) {
    const double took = Before(before_s);
    if (last->asked == i) before += took, last->late = i;
    Take(&to_c);
    during += During(during_s);
    Give(&from_c);
  }
  REPORT("\"Before\": %f, \"During\": %f", before, during);
  return NULL;
}

static void* RunB(void* unused) {
  Settle("B", 0);
  for (int i = 1; i <= cycles; ++i)
    Take(&to_b), last->asked = i, Give(&to_c), Take(&from_c), Give(&from_b);
  return NULL;
}

// It gives way at once to a thread that wakes or polls.
static void* RunBystander(void* unused) {
  Settle("bystander", 0);
  sched_setscheduler(0, Is("spin") ? SCHED_OTHER : SCHED_IDLE, &(struct sched_param){});
  while (!done) StandBy(20e-6), sched_yield();
  return NULL;
}

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  how = argv[1];
  const double wait_s = atof(argv[2]);
  const char* halved = argc > 4 ? argv[4] : "";
  cycles = atoi(argv[3]);
  before_s = 9 * wait_s / (strcmp(halved, "Before") == 0 ? 2 : 1);
  during_s = wait_s / (strcmp(halved, "During") == 0 ? 2 : 1);
  last = mmap(NULL, sizeof(*last), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Prepare(&to_b), Prepare(&to_c), Prepare(&from_c), Prepare(&from_b);
  pthread_t threads[3];
  int count = 0;
  void* (*const roles[])(void*) = {RunB, RunC};
  for (int i = 0; i < 2; ++i) {
    if (!to_b.ends[0]) threads[count++] = Start(roles[i], NULL);
    if (to_b.ends[0] && fork() == 0) roles[i](NULL), _exit(0);
  }
  threads[count++] = Start(RunBystander, NULL);
  Settle("A", 0);
  const double start = Now();
  double think = 0;
  for (int i = 1; i <= cycles; ++i) {
    const double took = Think(9.2 * wait_s);
    Give(&to_b);
    Take(&from_b);
    if (last->late != i) think += took;
  }
  const double wall = Now() - start;
  done = 1;
  while (count > 0) pthread_join(threads[--count], NULL);
  while (wait(NULL) > 0) continue;
  REPORT("\"Think\": %f, \"wall\": %f", think, wall);
  return 0;
}
