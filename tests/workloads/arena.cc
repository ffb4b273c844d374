// arena COUNT WORK PAUSE: COUNT parallel loops on oneTBB, each with two tasks of WORK seconds and
// followed by PAUSE seconds of serial work. It says how long its workers spun, all told.
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace {

double ReadClock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

// Returns the CPU time that it took.
double Work(double seconds) {
  const double start = ReadClock(CLOCK_THREAD_CPUTIME_ID);
  double spent = 0;
  for (unsigned long x = 1; spent < seconds; spent = ReadClock(CLOCK_THREAD_CPUTIME_ID) - start) {
    for (int i = 0; i < 10000; ++i) x = (x ^ x >> 7) * 6364136223846793005UL + 1;
    __asm__ volatile("" : "+r"(x));
  }
  return spent;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, 2);
  const double born = ReadClock(CLOCK_MONOTONIC);
  const double before = ReadClock(CLOCK_PROCESS_CPUTIME_ID);
  std::atomic<double> work = 0;
  for (int round = 0; round < std::atoi(argv[1]); ++round) {
    tbb::parallel_for(0, 2, [&](int) { work += Work(std::atof(argv[2])); });
    work += Work(std::atof(argv[3]));
  }
  std::printf("{\"life\": %f, \"spin\": %f}\n", ReadClock(CLOCK_MONOTONIC) - born,
              ReadClock(CLOCK_PROCESS_CPUTIME_ID) - before - work);
  return 0;
}
