// A program at a fixed address with its BLAS linked in, so that addresses are not file offsets.
#include "truth.h"

double ddot_(const int* n, const double* x, const int* step_x, const double* y, const int* step_y);

int main(void) {
  const double x[3] = {1, 2, 3};
  Sleep(0.3);
  double sum = 0;
  for (int i = 0; i < 25; ++i) sum += ddot_(&(int){3}, x, &(int){1}, x, &(int){1});
  REPORT("\"routine\": \"ddot\", \"m\": 0, \"n\": 3, \"k\": 0, \"count\": %d", 25);
  return sum == 25 * 14 ? 0 : 1;
}
