// Watches a caller's registers and stack for the counter of its loop. docs/calls.md says why.
#pragma once

#include "bpf/state.h"

struct OdometerKey {
  __u64 thread_key;
  __u64 routine;
};

struct Watch {
  struct Odometer odometer;
  __u32 words[kDials];
  __u32 serial;
  __u32 unused;
  __u64 opened_cpu_ns;
};

MAP(BPF_MAP_TYPE_LRU_HASH, struct OdometerKey, struct Watch, 1, 0) watches SEC(".maps");
static const struct Watch kFreshWatch;

// Across a pause nothing is known of a word but how far it has moved.
INLINE void Reopen(struct Dial* dial, __u32 word) {
  if (dial->changed_at == kErratic) dial->step = dial->period = 0;
  dial->jump = word - dial->word;
  dial->changed_at = 0;
}

INLINE void Turn(struct Dial* dial, __u32 word, __u16 call) {
  const __s32 step = word - dial->word;
  if (!step || dial->changed_at == kErratic) return;
  const __u16 period = dial->changed_at ? call - dial->changed_at : dial->period;
  const bool steady =
      (!dial->step || step == dial->step) && (!dial->period || period == dial->period);
  dial->step = step;
  dial->period = period;
  dial->changed_at = steady ? call : kErratic;
}

// Global, so that the verifier goes through its branches once.
__noinline int MoveDial(struct Dial* dial, __u32 word, __u32 call) {
  if (!dial) return 0;
  call == 1 ? Reopen(dial, word) : Turn(dial, word, call);
  dial->word = word;
  return 0;
}

// Null if there is no room for it.
INLINE const struct Odometer* Wind(const struct Thread* thread, union ProbeCookie cookie,
                                   const struct pt_regs* regs, __u64 now) {
  struct OdometerKey key = {thread->key, cookie.fields.routine};
  struct Watch* watch = FindOrAdd(&watches, &key, &kFreshWatch);
  if (!watch) return 0;
  struct Odometer* odometer = &watch->odometer;
  const __u64 cpu_ns = thread->ns[kOnCpu] + (now - thread->since);
  if (watch->serial != cookie.fields.serial || odometer->calls == kErratic - 1) {
    const bool paused = watch->serial && watch->serial != cookie.fields.serial;
    odometer->pause_cpu_ns = paused ? cpu_ns - watch->opened_cpu_ns - odometer->window_cpu_ns : 0;
    odometer->calls = 0;
    watch->serial = cookie.fields.serial;
    watch->opened_cpu_ns = cpu_ns;
  }
  odometer->window_cpu_ns = cpu_ns - watch->opened_cpu_ns;
  const __u32 call = ++odometer->calls;
  ReadCallerWords(watch->words, regs);
#pragma nounroll
  for (int i = 0; i < kDials; ++i) MoveDial(&odometer->dials[i], watch->words[i], call);
  return odometer;
}
