// team CASE COUNT WORK [PAUSE]: COUNT OpenMP regions in which the first thread works for WORK
// seconds, with PAUSE seconds of serial work after each.
//   even      every thread has the same work
//   naps      the same, but the first thread sleeps through PAUSE
//   uneven    the others have a third of it
//   barrier   the same, and they wait at a barrier inside the region
//   late      the last thread has the work, and the others a third of it
//   tasks     the work is in tasks, which threads run from inside the runtime's wait
// Each thread says how long it spun inside regions (sync) and between them (idle).
#include "truth.h"
// clang-format off
#include <omp.h>
// clang-format on

enum { kMaxThreads = 256 };

static struct {
  clockid_t clock;
  int tid;
  double work, in_regions;
} __attribute__((aligned(128))) team[kMaxThreads];

static void Share(double seconds) {
  const double before = CpuTime();
  Work(seconds);
  team[omp_get_thread_num()].work += CpuTime() - before;
}

static void Region(const char* name, double work) {
#pragma omp parallel
  if (strcmp(name, "tasks") == 0) {
#pragma omp single
    for (int i = 0; i < 8; ++i) {
#pragma omp task
      Share(work / 4);
    }
  } else {
    const int slowest = strcmp(name, "late") == 0 ? omp_get_num_threads() - 1 : 0;
    Share(strcmp(name, "even") == 0 || strcmp(name, "naps") == 0 || omp_get_thread_num() == slowest
              ? work
              : work / 3);
    if (strcmp(name, "barrier") == 0) {
#pragma omp barrier
      __asm__ volatile("");  // or else the barrier is a tail call, and this line is on no stack
    }
  }
}

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  const double pause = argc > 4 ? atof(argv[4]) : 0;
  const int threads = omp_get_max_threads();
  if (threads > kMaxThreads) return 2;
  if (getenv("SETTLE")) Sleep(atof(getenv("SETTLE")));  // until probes have arrived
  const double born = Now();
#pragma omp parallel
  {
    team[omp_get_thread_num()].tid = gettid();
    pthread_getcpuclockid(pthread_self(), &team[omp_get_thread_num()].clock);
  }
  for (int round = 0; round < atoi(argv[2]); ++round) {
    for (int i = 0; i < threads; ++i) team[i].in_regions -= ReadClock(team[i].clock);
    Region(argv[1], atof(argv[3]));
    for (int i = 0; i < threads; ++i) team[i].in_regions += ReadClock(team[i].clock);
    if (pause > 0) (strcmp(argv[1], "naps") == 0 ? Sleep : Work)(pause);
  }
  for (int i = 0; i < threads; ++i) {
    REPORT("\"tid\": %d, \"life\": %f, \"sync\": %f, \"idle\": %f", team[i].tid, Now() - born,
           team[i].in_regions - team[i].work,
           i == 0 ? 0 : ReadClock(team[i].clock) - team[i].in_regions);
  }
  return 0;
}
