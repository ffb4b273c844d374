// Takes the stacks of threads that are still waiting, as in a hung job, when the daemon asks.
// Reading another task's memory may sleep, so this program holds nothing that the other programs
// need.
#include "bpf/stacks.h"
#include "bpf/thread.h"
#include "bpf/waits.h"

struct Workspace {
  struct Capture capture;
  char record[sizeof(struct UnfinishedStackEvent) + kMaxShippedBytes];
};

// Each of the daemon's threads that runs this has its own lane, with a workspace and some waits.
MAP(BPF_MAP_TYPE_HASH, __u32, __u32, kCaptureLanes, 0) lanes SEC(".maps");  // by thread id
MAP(BPF_MAP_TYPE_ARRAY, __u32, struct Workspace, kCaptureLanes, 0) workspaces SEC(".maps");
MAP(BPF_MAP_TYPE_HASH, __u64, __u32, (kCaptureLanes * kMaxWantedWaits), 0)
wanted_waits SEC(".maps");

INLINE __u32 Lane(void) {
  const __u32 tid = VisibleId(BPF_CORE_READ(bpf_get_current_task_btf(), thread_pid));
  const __u32* lane = bpf_map_lookup_elem(&lanes, &tid);
  return lane ? *lane : kCaptureLanes;
}

INLINE struct Workspace* Workspace(void) {
  const __u32 lane = Lane();
  return bpf_map_lookup_elem(&workspaces, &lane);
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
  if (!thread || IsOnCpu(task)) return 0;
  __u64 wait_id = WaitId(task, thread);
  const __u32* wanted_in = bpf_map_lookup_elem(&wanted_waits, &wait_id);
  if (!wanted_in || *wanted_in != Lane()) return 0;
  struct Workspace* space = Workspace();
  if (!space) return 0;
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
