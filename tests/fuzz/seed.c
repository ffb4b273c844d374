// A small library with something for every part of the reader, for the fuzzer to start from.
#include <sched.h>

volatile int flag;
char _PyRuntime[800] = "xdebugpy";
const unsigned long Py_Version = 0x030d00f0;

static inline int Twice(int x) { return x * 2 + flag; }
static void* Worker(void* unused) { return unused; }

void* blas_thread_init(void) { return Worker; }
int openblas_get_num_threads(void) { return Twice(flag); }
int _PyEval_EvalFrameDefault(int depth) {
  return depth > 0 ? _PyEval_EvalFrameDefault(depth - 1) ^ flag : 0;
}

void dgemm_(void) {
  while (!flag) sched_yield();
}

__asm__(
    ".text; .globl kernel; .type kernel, @function; kernel: push %rbx; mov %rsp, %rbx;"
    "and $-64, %rsp; 1: pause; dec %rdi; jnz 1b; mov %rbx, %rsp; pop %rbx; ret");
