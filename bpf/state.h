// What the programs share. state.bpf.c defines it.
#pragma once

#include "arch_task.h"
#include "bpf/abi/calls.h"
#include "bpf/abi/ledger.h"

// The probe that a thread hit last.
struct LastProbe {
  __u64 pc;
  __u64 outer_pc;  // of the first layer of this call
  __u64 sp;
  __u64 return_address;
  __u16 probe_id;
  __u16 library;
  __u16 emulated;  // how many probes of each kind this call has hit so far
  __u16 single_stepped;
};

// The thread's last probed call that did not come from inside another. It may have returned since.
struct OuterCall {
  struct Call call;
  __u64 sp;
  __u64 return_address;
  __u64 library;
};

// The wait that is in progress, or has just ended. See waits.h.
struct Wait {
  __u64 blocked_ns;
  __u64 runqueue_ns;
  __u64 waker;
  __u64 reported_id;     // of the last wait that a reading reported as open
  __u64 reported_until;  // and the time of that reading
  __u64 requested_for;   // the id of the wait whose stack the stack interrupt must take; 0 if none
  __u64 expected_as;     // the id under which the daemon expects that stack; 0 if it expects none
  __u64 began;           // these three are as in Sample
  __u64 woke;
  __u64 period;
  __u64 retries_began;  // 0 unless the last wait timed out
  __u64 retries_until;
  __u64 retries_sp;
  __u64 creations_spent_until;
  __u32 bucket;
};

struct StackRateLimit {
  __u64 window;
  __u64 taken;
  __u64 level;
  __u64 last_tick;  // 0 if it has to be worked out again
};

// A thread has one of these if and only if it is in scope.
struct Thread {
  __u64 key;  // 0 until the rest is filled in
  __u64 process_key;
  __u64 tracked_since;
  __u64 since;
  __u64 ns[kBuckets];
  __u32 bucket;
  __u32 syscall_bucket;  // of the last wait in a system call
  __u32 tid;
  __u32 pid;
  __u32 adopted;
  __u32 creator_tid;
  __u32 own_tid;
  __u64 runtime;  // the scheduler's own counts when the thread last left a CPU
  __u64 sleeps;
  __u64 departures;
  __u64 stolen_at_arrival;  // StolenFromCpu, when the thread's turn on a CPU began
  __u64 stolen;             // from the thread's earlier turns
  struct Wait wait;

  __u16 debugged;  // the daemon has been told that the thread is being debugged
  __u16 recorded;
  // The thread belongs to the daemon or to a reader. We take no stacks of it, because each stack
  // would give it more work, and so cause more stacks.
  __u32 own;
  __u64 budget_spent_until;
  __u64 window_budget_spent_until;
  __u64 timing_budget_spent_until;
  __u64 emulated_traps;
  __u64 single_stepped_traps;
  __u64 tracing_ns;
  struct LastProbe probe;
  struct OuterCall call;
  __u64 dispatch_budget_spent_until;
  __u64 dispatch_serial;
  __u64 dispatched_at[kMaxProbedLibraries];
  __u64 resident_pages;  // of the process, at this thread's last sample
  __u64 grown_pages;
  __u64 code_pages;  // of the process, when this thread last looked
  __u64 code_shrank_at;
};

SHARED volatile struct Control control;

SHARED MAP(BPF_MAP_TYPE_TASK_STORAGE, int, struct Thread, 0, BPF_F_NO_PREALLOC)
threads SEC(".maps");
SHARED MAP(BPF_MAP_TYPE_HASH, __u64, struct Thread, 1, 0) thread_table SEC(".maps");
SHARED MAP(BPF_MAP_TYPE_PERCPU_ARRAY, __u32, __u64, kLossKinds, 0) losses SEC(".maps");
SHARED MAP(BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct StackRateLimit, 2, 0) stack_rate_limits
    SEC(".maps");
// The time that each CPU has run anything but its idle task, from samples.
SHARED MAP(BPF_MAP_TYPE_PERCPU_ARRAY, __u32, __u64, 2, 0) busy_ns SEC(".maps");
SHARED MAP(BPF_MAP_TYPE_PERF_EVENT_ARRAY, __u32, __u32, 0, 0) stack_interrupts SEC(".maps");
SHARED MAP(BPF_MAP_TYPE_LRU_HASH, __u64, struct Call, 4096, 0) latest_calls SEC(".maps");
SHARED struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} events SEC(".maps");

INLINE void Lose(__u32 kind) {
  __u64* count = bpf_map_lookup_elem(&losses, &kind);
  if (count) ADD(*count, 1);
}

INLINE struct Thread* Tracked(struct task_struct* task) {
  struct Thread* thread = ValueOfTask(&threads, &thread_table, task, 0);
  return thread && thread->key ? thread : 0;
}

// The thread must be the running one.
INLINE __u64 CpuTime(const struct Thread* thread, __u64 now) {
  return thread->ns[kOnCpu] + (now - thread->since);
}

INLINE __u32 OwnerOf(struct task_struct* task) {
  const struct cred* cred = OF(task, real_cred);
  __u32 uid = OF(cred, uid.val);
  return uid == OF(cred, euid.val) && uid == OF(cred, suid.val) ? uid : 0;
}

INLINE __u8 ClassOfSyscall(struct task_struct* task, __u64 number) {
  barrier_var(number);  // otherwise clang tests the high bits, and 6.1's verifier finds no bound
  if (number >= kSyscalls) return kSyscallOther;
  return settings.syscall_class[InCompatSyscall(task)][number];
}

// The wakeup flag for an event that can wait for the daemon's next tick. It wakes the daemon only
// if the ring is filling up.
INLINE __u64 WakeIfFilling(void) {
  bool filling = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > settings.ring_bytes / 8;
  return filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

// Records for the path may fill only a quarter of the ring.
INLINE bool RingHasRoomForSteps(void) {
  return bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) < settings.ring_bytes / 4;
}

// The wakeup flag for an event that must reach the daemon within milliseconds.
INLINE __u64 WakeSoon(__u64 now) {
  return now < control.quiet_until ? WakeIfFilling() : BPF_RB_FORCE_WAKEUP;
}

// Takes one token from a token bucket, and returns false if none was left. The bucket is stored as
// the time until which its tokens are already spent.
INLINE bool Spend(__u64* spent_until, __u64 now, __u64 cost, __u64 burst) {
  __u64 limit = now + burst * cost;
  __u64 spent = (*spent_until > now ? *spent_until : now) + cost;
  *spent_until = spent < limit ? spent : limit;
  return spent <= limit;
}

enum { kSecond = 1000000000 };

// The time by which the running thread earns its budget for probes.
INLINE __u64 BudgetClock(const struct Thread* thread, __u64 now) {
  return CpuTime(thread, now) + (now - thread->tracked_since) / kWallTimeDivisor;
}

// The position of the highest bit, or 0. It has no branch for the verifier to follow.
INLINE __u64 HighestBit(__u64 number) {
  __u64 shift = 0;
#pragma unroll
  for (__u64 step = 32; step > 0; step /= 2) {
    __u64 below = -(number >> (shift + step));
    barrier_var(below);
    shift += step * (below >> 63);
  }
  return shift;
}

// Finds `key` in a map of sums, adding it with `zero` if it is new.
INLINE void* FindOrAdd(void* map, const void* key, const void* zero) {
  void* value = bpf_map_lookup_elem(map, key);
  if (value) return value;
  bpf_map_update_elem(map, key, zero, BPF_NOEXIST);
  return bpf_map_lookup_elem(map, key);
}
