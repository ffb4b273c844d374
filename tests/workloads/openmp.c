// openmp SECONDS: one thread of two has far less to do, and waits for the other at a barrier.
#include "truth.h"
// clang-format off
#include <omp.h>
// clang-format on

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int rounds = (int)(atof(argv[1]) / 0.03);
#pragma omp parallel num_threads(2)
  {
    const double born = Now();
    double spin = 0;
    for (int round = 0; round < rounds; ++round) {
      Work(omp_get_thread_num() == 0 ? 0.03 : 0.01);
      const double before = CpuTime();
#pragma omp barrier
      spin += CpuTime() - before;
    }
    REPORT("\"tid\": %d, \"life\": %f, \"spin\": %f", gettid(), Now() - born, spin);
  }
  return 0;
}
