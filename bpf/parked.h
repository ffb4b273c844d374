// What the two programs share that take the stacks of threads that are still waiting.
#pragma once

#include "bpf/stacks.h"
#include "bpf/thread.h"
#include "bpf/waits.h"

#ifndef PARKED
#define PARKED extern
#endif

struct Workspace {
  struct Capture capture;
  // Only for lent.bpf.c.
  __u64 task;
  __u64 memory;
  __u32 pid;
  __u32 lacks_memory;
  char record[sizeof(struct UnfinishedStackEvent) + kMaxShippedBytes];
};

// Each of the daemon's threads that runs this has its own lane, with a workspace and some waits.
PARKED MAP(BPF_MAP_TYPE_HASH, __u32, __u32, kCaptureLanes, 0) lanes SEC(".maps");  // by thread id
PARKED MAP(BPF_MAP_TYPE_ARRAY, __u32, struct Workspace, kCaptureLanes, 0) workspaces SEC(".maps");
PARKED MAP(BPF_MAP_TYPE_HASH, __u64, __u32, (kCaptureLanes * kMaxWantedWaits), 0) wanted_waits
    SEC(".maps");

INLINE __u32 Lane(void) {
  const __u32 tid = VisibleId(BPF_CORE_READ(CurrentTask(), thread_pid));
  const __u32* lane = bpf_map_lookup_elem(&lanes, &tid);
  return lane ? *lane : kCaptureLanes;
}

INLINE struct Workspace* Workspace(void) {
  const __u32 lane = Lane();
  return bpf_map_lookup_elem(&workspaces, &lane);
}

// We build the record outside the ring, because an unfinished record there would hold up all the
// records behind it.
INLINE void* Reserve(__u64 bytes) {
  struct Workspace* space = Workspace();
  if (!space) return 0;
  barrier_var(space);  // otherwise clang 19 adds the offset before it tests for null
  return space->record;
}
INLINE void Submit(void* record, __u64 bytes, __u64 wakeup) {
  bpf_ringbuf_output(&events, record, bytes, wakeup);
}
INLINE void Discard(void* record) {}

// If the daemon wants the stack of the task's wait in this lane, begins a capture of it.
INLINE struct Workspace* BeginParked(struct task_struct* task, const struct Thread* thread) {
  if (IsOnCpu(task)) return 0;
  __u64 wait_id = WaitId(task, thread);
  const __u32* wanted_in = bpf_map_lookup_elem(&wanted_waits, &wait_id);
  if (!wanted_in || *wanted_in != Lane()) return 0;
  struct Workspace* space = Workspace();
  // If the ring is filling up, leave this wait in `wanted_waits` for the next pass.
  if (!space || bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > settings.ring_bytes / 4) return 0;
  space->capture.record.sample = (struct Sample){.wait_id = wait_id, .provisional = 1};
  return space;
}

INLINE long ReadKernelFrames(struct Capture* capture, struct task_struct* task) {
  return bpf_get_task_stack(task, capture->record.stack.kernel, kMaxKernelFrames * sizeof(__u64),
                            0);
}

// The thread can wake while we read its stack. What we have read then does not belong to this wait.
INLINE bool IsStillWaiting(const struct Capture* capture, struct task_struct* task) {
  const struct Sample* sample = &capture->record.sample;
  return !IsOnCpu(task) && IdOfWait(task, sample->key.thread_key) == sample->wait_id;
}
