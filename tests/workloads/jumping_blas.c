// A dispatcher's entry point, which only jumps to the real routine.
#include "truth.h"

__attribute__((noipa)) double ddot_64_(const long* n) { return (double)*n; }
__attribute__((noipa)) double scipy_ddot_64_(const long* n) { return ddot_64_(n); }

int main(void) {
  Sleep(0.3);
  for (int i = 0; i < 25; ++i) scipy_ddot_64_(&(long){3});
  REPORT("\"routine\": \"ddot\", \"m\": 0, \"n\": 3, \"k\": 0, \"count\": %d", 25);
  return 0;
}
