// Watches a caller's registers and stack for the counter of its loop. docs/calls.md says why.
#pragma once

#include "bpf/state.h"

struct Watch {
  struct LoopCounters loop_counters;
  __u32 words[kWatchedWords];
  __u32 serial;
  __u32 probe_id;
  __u64 opened_cpu_ns;
  __u64 last_call;
  __u64 thread_key;  // the table keeps the watches of dead threads
};

// A thread gets watches only if it has run out of budget, or calls a function in a window.
enum { kWatches = 4 };
struct Watches {
  struct Watch watches[kWatches];
  __u64 next;
};
MAP(BPF_MAP_TYPE_TASK_STORAGE, int, struct Watches, 0, BPF_F_NO_PREALLOC) watches SEC(".maps");
MAP(BPF_MAP_TYPE_LRU_HASH, __u64, struct Watches, 1, 0) watch_table SEC(".maps");

INLINE struct Watch* WatchOf(const struct Thread* thread, __u32 probe_id) {
  static struct Watches zeros;
  struct Watches* own = ValueOfTask(&watches, &watch_table, CurrentTask(), &zeros);
  if (!own) return 0;
  __u64 index = own->next;
#pragma unroll
  for (__u64 i = 0; i < kWatches; ++i) {
    if (own->watches[i].probe_id == probe_id) index = i;
  }
  barrier_var(index);
  struct Watch* watch = &own->watches[index % kWatches];
  if (watch->probe_id != probe_id || watch->thread_key != thread->key) {
    watch->thread_key = thread->key;
    ++own->next;
    watch->probe_id = probe_id;
    watch->serial = 0;
  }
  return watch;
}

// The fields of a WatchedWord that say how it changes from call to call, in one register.
union Steps {
  struct {
    __s32 step;
    __u16 period;
    __u16 changed_at;
  };
  __u64 bits;
};

// Takes and returns the bits of a Steps. It is global, so that the verifier goes through its
// branches once.
__noinline __u64 FollowSteps(__u64 bits, __s32 step, __u32 call) {
  union Steps steps = {.bits = bits};
  // In a new window, all that we know about the pause before it is how much the word changed.
  if (call == 1) {
    if (steps.changed_at == kErratic) return 0;
    steps.changed_at = 0;
    return steps.bits;
  }
  if (!step || steps.changed_at == kErratic) return bits;
  const __u16 period = steps.changed_at ? call - steps.changed_at : steps.period;
  const bool steady =
      (!steps.step || step == steps.step) && (!steps.period || period == steps.period);
  return (union Steps){{step, period, steady ? call : kErratic}}.bits;
}

// Updates the thread's loop counters for this call, and returns them. Returns null if the kernel
// has no memory for them.
INLINE const struct LoopCounters* WatchLoopCounters(const struct Thread* thread,
                                                    union ProbeCookie cookie,
                                                    const struct pt_regs* regs, __u64 now) {
  struct Watch* watch = WatchOf(thread, cookie.fields.probe_id);
  if (!watch) return 0;
  struct LoopCounters* loop_counters = &watch->loop_counters;
  const __u64 cpu_ns = CpuTime(thread, now);
  if (watch->serial != cookie.fields.serial || loop_counters->calls == kErratic - 1) {
    const bool paused = watch->serial && watch->serial != cookie.fields.serial;
    loop_counters->pause_ns = paused ? now - watch->last_call : 0;
    loop_counters->pause_cpu_ns = cpu_ns - watch->opened_cpu_ns - loop_counters->window_cpu_ns;
    loop_counters->calls = 0;
    watch->serial = cookie.fields.serial;
    watch->opened_cpu_ns = cpu_ns;
  }
  loop_counters->window_cpu_ns = cpu_ns - watch->opened_cpu_ns;
  watch->last_call = now;
  const __u32 call = ++loop_counters->calls;
  ReadCallerWords(watch->words, regs);
  __s32 reopens = (__s32)(call - 2) >> 31;  // all ones at the first call, with no branch
  barrier_var(reopens);
#pragma nounroll
  for (int i = 0; i < kWatchedWords; ++i) {
    struct WatchedWord* watched = &loop_counters->watched[i];
    const __s32 change = watch->words[i] - watched->word;
    union Steps steps = {{watched->step, watched->period, watched->changed_at}};
    steps.bits = FollowSteps(steps.bits, change, call);
    watched->step = steps.step;
    watched->period = steps.period;
    watched->changed_at = steps.changed_at;
    watched->jump ^= (watched->jump ^ change) & reopens;
    watched->word = watch->words[i];
  }
  return loop_counters;
}
