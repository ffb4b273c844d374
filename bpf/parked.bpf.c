// Takes the stacks of threads that are still waiting, as in a hung job, when the daemon asks.
// Reading another task's memory may sleep, so this program holds nothing that the other programs
// need.
#include "bpf/stacks.h"
#include "bpf/waits.h"

struct Workspace {
  struct Capture capture;
  char record[sizeof(struct UnfinishedStackEvent) + kMaxShippedBytes];
};

// Only one thread of the daemon runs this at a time.
MAP(BPF_MAP_TYPE_ARRAY, __u32, struct Workspace, 1, 0) workspace SEC(".maps");
MAP(BPF_MAP_TYPE_HASH, __u64, __u8, kMaxWantedWaits, 0) wanted_waits SEC(".maps");

INLINE struct Workspace* Workspace(void) {
  __u32 zero = 0;
  return bpf_map_lookup_elem(&workspace, &zero);
}

INLINE bool ReadUser(struct task_struct* task, void* to, __u64 bytes, __u64 address) {
  return bpf_copy_from_user_task(to, bytes, (void*)address, task, 0) == 0;
}

// The thread can wake while we read its stack. What we have read then does not belong to this wait.
INLINE bool IsStillThere(const struct Capture* capture, struct task_struct* task) {
  const struct Thread* thread = Tracked(task);
  return thread && !IsOnCpu(task) && WaitId(task, thread) == capture->record.sample.wait_id;
}

// We build the record outside the ring, because an unfinished record there would hold up all the
// records behind it.
INLINE void* Reserve(__u64 bytes) {
  struct Workspace* space = Workspace();
  return space ? space->record : 0;
}
INLINE void Submit(void* record, __u64 bytes, __u64 wakeup) {
  bpf_ringbuf_output(&events, record, bytes, wakeup);
}
INLINE void Discard(void* record) {}

// A global function cannot be given a task, but a callback can.
#define DEFINE_STEP(Step)                                         \
  static long Step##Turn(__u32 turn, struct task_struct** task) { \
    struct Workspace* space = Workspace();                        \
    if (!space) return 1;                                         \
    space->capture.status = Step(&space->capture, *task);         \
    return space->capture.status == kWalkOn ? 0 : 1;              \
  }
#define REPEAT(Step, times, capture, task)  \
  ({                                        \
    struct task_struct* whose = (task);     \
    bpf_loop(times, Step##Turn, &whose, 0); \
    (capture)->status;                      \
  })

#include "bpf/capture.h"

SEC("iter.s/task")
int CaptureParked(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  if (!task) return 0;
  struct Thread* thread = Tracked(task);
  struct Workspace* space = Workspace();
  if (!thread || !space) return 0;
  __u64 wait_id = WaitId(task, thread);
  if (IsOnCpu(task) || !bpf_map_lookup_elem(&wanted_waits, &wait_id)) return 0;
  // If the ring is filling up, leave this wait in `wanted_waits` for the next pass.
  if (bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > settings.ring_bytes / 4) return 0;
  bpf_map_delete_elem(&wanted_waits, &wait_id);

  struct Capture* capture = &space->capture;
  capture->record.sample = (struct Sample){.wait_id = wait_id, .provisional = 1};
  long bytes =
      bpf_get_task_stack(task, capture->record.stack.kernel, kMaxKernelFrames * sizeof(__u64), 0);
  Capture(capture, task, thread, bytes);
  return 0;
}
