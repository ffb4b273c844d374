// blas CASE LIBRARY [ARGUMENT...]: loads a BLAS with dlopen, and calls it in known ways.
#include "truth.h"
// clang-format off
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>
// clang-format on

enum { kRowMajor = 101, kNoTranspose = 111, kLower = 122, kNonUnit = 131, kLeft = 141 };
enum { kLargest = 1200 };

static void* library;
static double a[kLargest * kLargest], b[kLargest * kLargest], c[kLargest * kLargest];

// An unprototyped call passes its arguments as they are.
#define CALL(name) ((void (*)())Find(name))
#define INT(value) (&(int){value})
#define LONG(value) (&(long){value})
#define ONE (&(double[2]){1})

static void* Find(const char* name) {
  void* function = dlsym(library, name);
  if (!function) fprintf(stderr, "%s\n", dlerror()), exit(1);
  return function;
}

__attribute__((noipa)) static void Dgemm(int m, int n, int k) {
  CALL("dgemm_")("N", "N", INT(m), INT(n), INT(k), ONE, a, INT(m), b, INT(k), ONE, c, INT(m));
  __asm__ volatile("");
}

static void CblasDgemm(int m, int n, int k) {
  CALL("cblas_dgemm")(kRowMajor, kNoTranspose, kNoTranspose, m, n, k, 1.0, a, k, b, n, 1.0, c, n);
}

static void Expect(const char* routine, int m, int n, int k, long count) {
  REPORT("\"routine\": \"%s\", \"m\": %d, \"n\": %d, \"k\": %d, \"count\": %ld", routine, m, n, k,
         count);
}

#define REPEAT(count, routine, m, n, k, call) \
  for (int i = 0; i < (count); ++i) call;     \
  Expect(routine, m, n, k, count)

static void Mixed(void) {
  REPEAT(40, "dgemm", 7, 8, 9, Dgemm(7, 8, 9));
  REPEAT(30, "dgemm", 10, 11, 12, CblasDgemm(10, 11, 12));
  // The two interfaces in turn, with one shape, are still two calls.
  for (int i = 0; i < 10; ++i) CblasDgemm(5, 5, 5), Dgemm(5, 5, 5);
  Expect("dgemm", 5, 5, 5, 20);
  REPEAT(
      3, "sgemm", 2, 3, 4,
      CALL("sgemm_")("N", "N", INT(2), INT(3), INT(4), ONE, a, INT(2), b, INT(4), ONE, c, INT(2)));
  REPEAT(4, "zgemm", 3, 4, 5,
         CALL("cblas_zgemm")(kRowMajor, kNoTranspose, kNoTranspose, 3, 4, 5, ONE, a, 5, b, 4, ONE,
                             c, 4));
  REPEAT(5, "cgemv", 6, 7, 0,
         CALL("cgemv_")("N", INT(6), INT(7), ONE, a, INT(6), b, INT(1), ONE, c, INT(1)));
  REPEAT(6, "dgemv", 13, 14, 0,
         CALL("cblas_dgemv")(kRowMajor, kNoTranspose, 13, 14, 1.0, a, 14, b, 1, 1.0, c, 1));
  REPEAT(7, "ddot", 0, 100, 0, CALL("cblas_ddot")(100, a, 1, b, 1));
  REPEAT(8, "daxpy", 0, 50, 0, CALL("daxpy_")(INT(50), ONE, a, INT(1), c, INT(1)));
  REPEAT(9, "dsyrk", 0, 15, 16,
         CALL("dsyrk_")("L", "N", INT(15), INT(16), ONE, a, INT(15), ONE, c, INT(15)));
  // The last dimension travels on the stack.
  REPEAT(2, "dtrsm", 17, 18, 0,
         CALL("cblas_dtrsm")(kRowMajor, kLeft, kLower, kNoTranspose, kNonUnit, 17, 18, 1.0, a, 17,
                             c, 18));
}

static void Wide(const char* dgemm, const char* cblas_ddot) {
  REPEAT(5, "dgemm", 3, 4, 5,
         CALL(dgemm)("N", "N", LONG(3), LONG(4), LONG(5), ONE, a, LONG(3), b, LONG(5), ONE, c,
                     LONG(3)));
  REPEAT(6, "ddot", 0, 77, 0, CALL(cblas_ddot)(77L, a, 1L, b, 1L));
}

// The rate is in calls for each second of CPU time.
static void* Steady(void* rate) {
  const double start = CpuTime();
  const int count = 3 * *(int*)rate;
  for (int i = 0; i < count; ++i) {
    while (CpuTime() < start + 3.0 * i / count) continue;
    Dgemm(4, 4, 4);
  }
  return NULL;
}

// A flood of tiny calls, among them a few of another routine. It says how many calls it made in
// each tenth of a second.
static void Flood(double seconds, int size) {
  void (*const dgemm)() = CALL("dgemm_");
  const double one = 1;
  long total = 0;
  int rare = 0;
  for (const double start = Now(); Now() < start + seconds; ++rare) {
    const long before = total;
    for (const double end = Now() + 0.1; Now() < end; total += 100) {
      for (int i = 0; i < 100; ++i)
        dgemm("N", "N", &size, &size, &size, &one, a, &size, b, &size, &one, c, &size);
    }
    CALL("daxpy_")(INT(50), ONE, a, INT(1), c, INT(1));
    REPORT("\"tenth\": %ld", total - before);
  }
  Expect("dgemm", size, size, size, total);
  Expect("daxpy", 0, 50, 0, rare);
}

// Short bursts of tiny calls, far apart, as inside LAPACK.
static void Bursts(int count, int calls) {
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < calls; ++j) Dgemm(4, 4, 4);
    Work(0.3);
  }
  Expect("dgemm", 4, 4, 4, (long)count * calls);
}

// Calls dgemm, or a routine that takes the arguments of dger.
static void TinyCall(const char* routine, void (*function)()) {
  const int size = 8, step = 1;
  const double one = 1, zero = 0;
  if (strcmp(routine, "dgemm_") == 0) {
    function("N", "N", &size, &size, &size, &one, a, &size, b, &size, &zero, c, &size);
  } else {
    function(&size, &size, &one, a, &step, b, &step, c, &size);
  }
}

// Forks workers, which wait for `quiet` seconds. Each then makes `bursts` bursts of tiny calls of
// one routine, with a sleep after each.
static void Pool(const char* routine, int workers, double quiet, int bursts, int calls) {
  void (*const function)() = CALL(routine);
  for (int worker = 0; worker < workers; ++worker) {
    if (fork() != 0) continue;
    Sleep(quiet);
    for (int i = 0; i < bursts * calls; ++i) {
      TinyCall(routine, function);
      if ((i + 1) % calls == 0) Sleep(0.15);
    }
    _exit(0);
  }
  while (wait(NULL) > 0) continue;
  struct rusage used;
  getrusage(RUSAGE_CHILDREN, &used);
  REPORT("\"calls\": %ld, \"cpu\": %f", (long)workers * bursts * calls,
         used.ru_utime.tv_sec + used.ru_stime.tv_sec +
             (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6);
}

static int HasBreakpoint(void (*function)()) {
  const volatile unsigned char* code = (const volatile unsigned char*)function;
  enum { kInt3 = 0xcc, kEndbrBytes = 4 };
  return code[0] == kInt3 || code[kEndbrBytes] == kInt3;
}

// Waits for a probe on a routine, and forks workers, which inherit its breakpoint. Only the first
// calls the routine. It reports how many workers never lost the breakpoint.
static void OneFloods(const char* routine, int workers) {
  void (*const function)() = CALL(routine);
  const double deadline = Now() + 30;
  while (!HasBreakpoint(function) && Now() < deadline) Sleep(0.01);
  const int probed = HasBreakpoint(function);
  for (int worker = 0; worker < workers; ++worker) {
    if (fork() != 0) continue;
    while (HasBreakpoint(function)) {
      if (Now() > deadline) _exit(1);
      if (worker == 0) TinyCall(routine, function);
      if (worker != 0) Sleep(0.05);
    }
    _exit(0);
  }
  int kept = 0;
  for (int status = 0; wait(&status) > 0;) kept += status != 0;
  REPORT("\"probed\": %d, \"kept\": %d", probed, kept);
}

// Threaded products with pauses between them. Whatever CPU time other threads use in the pauses
// is an idle pool's spin.
static void Paced(int size, int count, double pause) {
  double idle = 0, busy = 0;
  for (int i = 0; i < count; ++i) {
    const double start = Now();
    Dgemm(size, size, size);
    busy += Now() - start;
    const double before = ReadClock(CLOCK_PROCESS_CPUTIME_ID) - CpuTime();
    Sleep(pause);
    idle += ReadClock(CLOCK_PROCESS_CPUTIME_ID) - CpuTime() - before;
  }
  Expect("dgemm", size, size, size, count);
  REPORT("\"idle\": %f, \"busy\": %f", idle, busy);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const char* name = argv[1];
  library = dlopen(argv[2], RTLD_NOW);
  if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
  const double before_go = ReadClock(CLOCK_PROCESS_CPUTIME_ID) - CpuTime();
  AwaitGo();
  Sleep(atof(getenv("SETTLE") ? getenv("SETTLE") : "0.2"));
  REPORT("\"idle_at_load\": %f", ReadClock(CLOCK_PROCESS_CPUTIME_ID) - CpuTime() - before_go);

  if (strcmp(name, "mixed") == 0) Mixed();
  if (strcmp(name, "wide") == 0) Wide(argv[3], argv[4]);
  if (strcmp(name, "flood") == 0) Flood(atof(argv[3]), atoi(argv[4]));
  if (strcmp(name, "bursts") == 0) Bursts(atoi(argv[3]), atoi(argv[4]));
  if (strcmp(name, "pool") == 0)
    Pool(argv[3], atoi(argv[4]), atof(argv[5]), atoi(argv[6]), atoi(argv[7]));
  if (strcmp(name, "one-floods") == 0) OneFloods(argv[3], atoi(argv[4]));
  if (strcmp(name, "paced") == 0) Paced(atoi(argv[3]), atoi(argv[4]), atof(argv[5]));
  if (strcmp(name, "shapes") == 0) {
    for (int i = 0; i < atoi(argv[3]); ++i) Dgemm(1 + i % 20, 1 + i / 20 % 20, 1 + i / 400);
  }
  if (strcmp(name, "steady") == 0) {
    int rate = atoi(argv[3]);
    const pthread_t other = Start(Steady, &rate);
    Steady(&rate);
    pthread_join(other, NULL);
    Expect("dgemm", 4, 4, 4, 6L * rate);
  }
  if (strcmp(name, "forked") == 0) {
    if (fork() == 0) Sleep(0.5), Dgemm(6, 6, 6), _exit(0);
    wait(NULL);
    Expect("dgemm", 6, 6, 6, 1);
  }
  return 0;
}
