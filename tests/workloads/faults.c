// faults KIND faulty|cured [FILE]: a job with one ordinary fault, or the same job with its cure.
// Where it can, it says how long the fault took by its own clock.
#include "truth.h"
// clang-format off
#include <fcntl.h>
#include <omp.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
// clang-format on

static int cured;
static const char* file;
static volatile double sink;

static void RunThreads(int count, void* (*run)(void*)) {
  pthread_t threads[8];
  for (int i = 1; i < count; ++i) threads[i] = Start(run, &threads[i]);
  run(NULL);
  for (int i = 1; i < count; ++i) pthread_join(threads[i], NULL);
}

// Without the empty asm, these would be tail calls and have no frames.
__attribute__((noipa)) static void Assemble(double seconds) {
  Work(seconds);
  __asm__ volatile("");
}

__attribute__((noipa)) static void Solve(double seconds) {
  Work(seconds);
  __asm__ volatile("");
}

static void Serial(void) {
  double alone = 0;
  for (int step = 0; step < 50; ++step) {
    alone -= Now();
    if (cured) {
#pragma omp parallel
      Assemble(0.01);
    } else {
      Assemble(0.02);
    }
    alone += Now();
#pragma omp parallel
    Solve(0.006);
  }
  REPORT("\"fault\": %f", alone / 2);
}

static void Triangle(void) {
  omp_set_schedule(cured ? omp_sched_dynamic : omp_sched_static, cured);
  for (int step = 0; step < 10; ++step) {
#pragma omp parallel for schedule(runtime)
    for (int row = 40; row > 0; --row) Solve(row * 0.0002);
  }
}

__attribute__((noipa)) static double Walk(unsigned* seed) {
  double x = 0;
  for (int i = 0; i < 1000; ++i) x += seed ? rand_r(seed) : rand();
  return x;
}

static void Rand(void) {
#pragma omp parallel
  {
    unsigned seed = omp_get_thread_num();
    for (int path = 0; path < 30000; ++path) sink = Walk(cured ? &seed : NULL);
  }
}

static void Critical(void) {
#pragma omp parallel
  for (int i = 0; i < 500; ++i) {
    if (cured) Assemble(0.001);
#pragma omp critical
    Assemble(cured ? 0 : 0.001);
    Solve(0.0002);
  }
}

static void* Update(void* unused) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  for (int i = 0; i < 100; ++i) {
    if (cured) Assemble(0.005);
    pthread_mutex_lock(&mutex);
    if (!cured) Assemble(0.005);
    pthread_mutex_unlock(&mutex);
    Solve(0.001);
  }
  return unused;
}

static void Mutex(void) { RunThreads(2, Update); }

__attribute__((noipa)) static void Meet(int threads) {
  static atomic_int arrived, round;
  const int mine = round;
  if (++arrived == threads) {
    arrived = 0;
    ++round;
  }
  while (round == mine) __builtin_ia32_pause();
}

static void* RunLayers(void* unused) {
  const int threads = cured ? 2 : 4;
  for (int layer = 0; layer < 250; ++layer) Solve(0.0008 / threads), Meet(threads);
  return unused;
}

static void Barrier(void) { RunThreads(cured ? 2 : 4, RunLayers); }

static void* Fit(void* unused) {
  for (int round = 0; round < 12000; ++round) {
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int i = 1; i < 20000; ++i) sum += 1.0 / i;
    sink = sum;
  }
  return unused;
}

static void Nested(void) { RunThreads(4, Fit); }

static sem_t items;

static void* Produce(void* unused) {
  for (int i = 0; i < 100; ++i) Assemble(cured ? 0.002 : 0.012), sem_post(&items);
  return unused;
}

static void Producer(void) {
  sem_init(&items, 0, 0);
  const pthread_t producer = Start(Produce, NULL);
  double waited = 0;
  for (int i = 0; i < 100; ++i) {
    waited -= Now();
    sem_wait(&items);
    waited += Now();
    Solve(0.003);
  }
  pthread_join(producer, NULL);
  REPORT("\"fault\": %f", waited);
}

static void Bytes(void) {
  static char buffer[1 << 16];
  const int input = open(file, O_RDONLY);
  const double start = Now();
  for (long total = 0, got = 1; total < 3 << 20 && got > 0; total += got)
    got = read(input, buffer, cured ? sizeof(buffer) : 1);
  REPORT("\"fault\": %f", Now() - start);
  Solve(0.2);
}

// Reads a mapped file, which is not in the page cache at first.
static void Lookup(void) {
  const int input = open(file, O_RDONLY);
  const long size = lseek(input, 0, SEEK_END);
  posix_fadvise(input, 0, 0, POSIX_FADV_DONTNEED);
  const unsigned char* index = mmap(NULL, size, PROT_READ, MAP_SHARED, input, 0);
  for (int query = 0; query < 8000; ++query) sink = index[random() % size];
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } kinds[] = {{"serial", Serial},     {"triangle", Triangle}, {"rand", Rand},
               {"critical", Critical}, {"mutex", Mutex},       {"barrier", Barrier},
               {"nested", Nested},     {"producer", Producer}, {"bytes", Bytes},
               {"lookup", Lookup}};
  if (argc < 3) return 2;
  cured = strcmp(argv[2], "cured") == 0;
  file = argv[3];
  for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); ++i) {
    if (strcmp(argv[1], kinds[i].name) == 0) return kinds[i].run(), 0;
  }
  return 2;
}
