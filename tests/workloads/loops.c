// loops: a function with a scalar loop, an inlined vector loop and a sleep, each timed by itself.
#include "truth.h"

enum { kCells = 2048 };
static double cells[kCells] __attribute__((aligned(64)));
static double sum;

static inline __attribute__((always_inline)) void Scale(void) {
  for (int i = 0; i < kCells; ++i) cells[i] = cells[i] * 0.999 + 0.5;  // vector
}

__attribute__((noipa)) static void Step(double* took) {
  double x = sum;
  const double start = Now();
  for (int i = 0; i < 2000000; ++i) x = x * 0.999 + 0.5;  // scalar
  sum = x;
  const double middle = Now();
  for (int i = 0; i < 5000; ++i) {
    Scale();  // inlines
    __asm__ volatile("" ::: "memory");
  }
  const double end = Now();
  usleep(1000 + random() % 4000);  // sleeps
  took[0] += middle - start, took[1] += end - middle, took[2] += Now() - end;
}

int main(void) {
  double took[3] = {0};
  for (const double end = Now() + 1.5; Now() < end;) Step(took);
  REPORT("\"scalar\": %f, \"inlines\": %f, \"sleeps\": %f", took[0], took[1], took[2]);
  return 0;
}
