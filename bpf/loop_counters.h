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
};

// A thread gets watches only if it has run out of budget, or calls a function in a window.
enum { kWatches = 4 };
struct Watches {
  struct Watch watches[kWatches];
  __u64 next;
};
MAP(BPF_MAP_TYPE_TASK_STORAGE, int, struct Watches, 0, BPF_F_NO_PREALLOC) watches SEC(".maps");

INLINE struct Watch* WatchOf(__u32 probe_id) {
  struct Watches* own =
      bpf_task_storage_get(&watches, bpf_get_current_task_btf(), 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!own) return 0;
  __u64 index = own->next;
#pragma unroll
  for (__u64 i = 0; i < kWatches; ++i) {
    if (own->watches[i].probe_id == probe_id) index = i;
  }
  barrier_var(index);
  struct Watch* watch = &own->watches[index % kWatches];
  if (watch->probe_id != probe_id) {
    ++own->next;
    watch->probe_id = probe_id;
    watch->serial = 0;
  }
  return watch;
}

// Starts a new window. All that we know about the pause before it is how much the word changed.
INLINE void Reopen(struct WatchedWord* watched_word, __u32 word) {
  if (watched_word->changed_at == kErratic) watched_word->step = watched_word->period = 0;
  watched_word->jump = word - watched_word->word;
  watched_word->changed_at = 0;
}

INLINE void FollowStep(struct WatchedWord* watched_word, __u32 word, __u16 call) {
  const __s32 step = word - watched_word->word;
  if (!step || watched_word->changed_at == kErratic) return;
  const __u16 period =
      watched_word->changed_at ? call - watched_word->changed_at : watched_word->period;
  const bool steady = (!watched_word->step || step == watched_word->step) &&
                      (!watched_word->period || period == watched_word->period);
  watched_word->step = step;
  watched_word->period = period;
  watched_word->changed_at = steady ? call : kErratic;
}

// Global, so that the verifier goes through its branches once.
__noinline int UpdateWatchedWord(struct WatchedWord* watched_word, __u32 word, __u32 call) {
  if (!watched_word) return 0;
  call == 1 ? Reopen(watched_word, word) : FollowStep(watched_word, word, call);
  watched_word->word = word;
  return 0;
}

// Updates the thread's loop counters for this call, and returns them. Returns null if the kernel
// has no memory for them.
INLINE const struct LoopCounters* WatchLoopCounters(const struct Thread* thread,
                                                    union ProbeCookie cookie,
                                                    const struct pt_regs* regs, __u64 now) {
  struct Watch* watch = WatchOf(cookie.fields.probe_id);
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
#pragma nounroll
  for (int i = 0; i < kWatchedWords; ++i)
    UpdateWatchedWord(&loop_counters->watched[i], watch->words[i], call);
  return loop_counters;
}
