// turns CASE [ARGUMENT...]: for each number on its input, works for so many seconds, and says how
// much it got done.
//   dgemm LIBRARY SIZE COUNT   products of square matrices, COUNT between looks at the clock
//   barriers                   an OpenMP loop with a barrier every few microseconds
//   ping-pong                  two threads pass a byte through pipes; the work is their switches
//   alone                      one thread does so, and never switches
//   threads                    starts a thread and joins it
//   programs                   forks, runs /bin/true and waits for it
//   libraries LIBRARY          loads a library and unloads it
//   crowd                      2,000 threads meet at a barrier
//   gaps                       reads the clock; the work is the nanoseconds that no interrupt took
#include "truth.h"
// clang-format off
#include <dlfcn.h>
#include <sys/wait.h>
// clang-format on

static void (*dgemm)();
static int size, count;
static double* matrices;
static int there[2], back[2];
static const char* library;
static pthread_barrier_t meeting;

static long Products(void) {
  const double one = 1, zero = 0;
  const long cells = (long)size * size;
  for (long i = 0; i < count; ++i) {
    dgemm("N", "N", &size, &size, &size, &one, matrices, &size, matrices + cells, &size, &zero,
          matrices + 2 * cells, &size);
  }
  return count;
}

static long Barriers(void) {
  enum { kSweeps = 100, kCells = 4096 };
  static double cells[kCells];
#pragma omp parallel
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
#pragma omp for
    for (int i = 0; i < kCells; ++i) cells[i] = 0.5 * cells[i] + 1.0 / (i + 1 + sweep);
  }
  __asm__ volatile("" : : "r"(cells) : "memory");
  return kSweeps;
}

static void* Echo(void* unused) {
  for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;) continue;
  return unused;
}

static long PingPong(void) {
  enum { kTrips = 200 };
  char byte = 0;
  for (int i = 0; i < kTrips; ++i) {
    if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) abort();
  }
  return 2 * kTrips;
}

static long Alone(void) {
  char byte = 0;
  for (int i = 0; i < 400; ++i) {
    if (write(there[1], &byte, 1) != 1 || read(there[0], &byte, 1) != 1) abort();
  }
  return 400;
}

static void* Nothing(void* unused) { return unused; }

static long StartThread(void) { return pthread_join(Start(Nothing, NULL), NULL) == 0; }

static long RunProgram(void) {
  const pid_t child = fork();
  if (child == 0) _exit(execl("/bin/true", "true", NULL));
  return waitpid(child, NULL, 0) == child;
}

static long LoadLibrary(void) { return dlclose(dlopen(library, RTLD_NOW)) == 0; }

static long Meet(void) {
  pthread_barrier_wait(&meeting);
  return 1;
}

static void* KeepMeeting(void* unused) {
  while (Meet()) continue;
  return unused;
}

// A long gap is another thread's turn, or the hypervisor's, and is not held against it.
static long Gaps(void) {
  const double start = Now();
  double last = start, taken = 0;
  for (int i = 0; i < 100000; ++i) {
    const double now = Now();
    if (now - last > 1e-6 && now - last < 150e-6) taken += now - last;
    last = now;
  }
  return (long)(1e9 * (last - start - taken));
}

int main(int argc, char** argv) {
  const char* name = argc > 1 ? argv[1] : "";
  long (*batch)(void) = strcmp(name, "barriers") == 0 ? Barriers : Gaps;
  if (strcmp(name, "dgemm") == 0) {
    dgemm = dlsym(dlopen(argv[2], RTLD_NOW), "dgemm_");
    size = atoi(argv[3]), count = atoi(argv[4]);
    matrices = aligned_alloc(4096, (3L * size * size * sizeof(double) + 4095) & ~4095L);
    for (long i = 0; i < 3L * size * size; ++i) matrices[i] = 1;
    batch = Products;
  } else if (strcmp(name, "threads") == 0) {
    batch = StartThread;
  } else if (strcmp(name, "programs") == 0) {
    batch = RunProgram;
  } else if (strcmp(name, "libraries") == 0) {
    library = argv[2];
    batch = LoadLibrary;
  } else if (strcmp(name, "crowd") == 0) {
    enum { kThreads = 2000 };
    pthread_barrier_init(&meeting, NULL, kThreads);
    for (int i = 1; i < kThreads; ++i) Start(KeepMeeting, NULL);
    batch = Meet;
  } else if (pipe(there) != 0 || pipe(back) != 0) {
    return 1;
  } else if (strcmp(name, "alone") == 0) {
    batch = Alone;
  } else if (strcmp(name, "ping-pong") == 0) {
    Start(Echo, NULL);
    batch = PingPong;
  }
  REPORT("\"ready\": %d", getpid());
  for (double seconds = 0; scanf("%lf", &seconds) == 1;) {
    const double start = Now(), cpu = ReadClock(CLOCK_PROCESS_CPUTIME_ID);
    long work = 0;
    while (Now() < start + seconds) work += batch();
    REPORT("\"work\": %ld, \"wall\": %f, \"cpu\": %f", work, Now() - start,
           ReadClock(CLOCK_PROCESS_CPUTIME_ID) - cpu);
  }
  return 0;
}
