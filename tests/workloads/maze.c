// maze SECONDS DEPTH: nearly every sample has a deep stack of its own.
#include "truth.h"

static void Descend(int depth);

#define STEP(name)                                     \
  __attribute__((noipa)) static void name(int depth) { \
    Descend(depth - 1);                                \
    __asm__ volatile("");                              \
  }
STEP(North)
STEP(East)
STEP(South)
STEP(West)

__attribute__((always_inline)) static inline void Descend(int depth) {
  static void (*const steps[])(int) = {North, East, South, West};
  depth > 0 ? steps[random() % 4](depth) : Work(0.0005);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  while (CpuTime() < atof(argv[1])) Descend(atoi(argv[2]));
  return 0;
}
