// Makes each step of a capture a global function, which the verifier checks only once. Unlike
// bpf_loop, this works on old kernels too. Such a function takes no pointers, so the including
// program defines CAPTURE_OF_STEP and TASK_OF_STEP to find them, and a STEP_SUFFIX of its own.
#pragma once

#define PASTE_WORDS(a, b) a##b
#define PASTE(a, b) PASTE_WORDS(a, b)

#define DEFINE_STEP(Step)                                       \
  __noinline int PASTE(Step, STEP_SUFFIX)(void) {               \
    struct Capture* capture = CAPTURE_OF_STEP;                  \
    return capture ? Step(capture, TASK_OF_STEP) : kWalkBroken; \
  }
#define REPEAT(Step, times, capture, task)                                                         \
  ({                                                                                               \
    int outcome = kWalkOn;                                                                         \
    _Pragma("nounroll") for (int turn = 0; turn < (times) && outcome == kWalkOn; ++turn) outcome = \
        PASTE(Step, STEP_SUFFIX)();                                                                \
    outcome;                                                                                       \
  })
