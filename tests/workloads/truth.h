// Helps a workload measure its own truth, and print it as one JSON object a line.
#pragma once

#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static inline double ReadClock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static inline double Now(void) { return ReadClock(CLOCK_MONOTONIC); }
static inline double CpuTime(void) { return ReadClock(CLOCK_THREAD_CPUTIME_ID); }

static inline void Sleep(double seconds) {
  struct timespec time = {(time_t)seconds, (long)((seconds - (time_t)seconds) * 1e9)};
  while (nanosleep(&time, &time) != 0) continue;
}

// The scheduler's own count of this thread's time on a runqueue.
static inline double RunqueueTime(void) {
  double waited = 0;
  FILE* file = fopen("/proc/thread-self/schedstat", "r");
  if (!file || fscanf(file, "%*s %lf", &waited) != 1) abort();
  fclose(file);
  return waited * 1e-9;
}

// Uses this much CPU time in a register-only integer loop. Like all that is marked `noipa`, it
// keeps a frame and a name of its own.
__attribute__((noipa, unused)) static void Work(double seconds) {
  const double end = CpuTime() + seconds;
  unsigned long x = 1;
  while (CpuTime() < end) {
    for (int i = 0; i < 10000; ++i) x = (x ^ x >> 7) * 6364136223846793005UL + 1;
    __asm__ volatile("" : "+r"(x));
  }
}

static inline pthread_t Start(void* (*run)(void*), void* argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, run, argument) != 0) abort();
  return thread;
}

#define REPORT(format, ...) (printf("{" format "}\n", __VA_ARGS__), fflush(stdout))

// Lets a test hold the workload back: it goes on at a newline, or at the end of its input.
static inline void AwaitGo(void) {
  REPORT("\"ready\": %d", getpid());
  getchar();
}
