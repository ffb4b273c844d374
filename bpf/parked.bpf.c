// Takes the stacks of threads that are still waiting, as in a hung job, when the daemon asks.
// Reading another task's memory may sleep, so this program holds nothing that the other programs
// need.
#define PARKED
#include "bpf/parked.h"

INLINE bool ReadUser(struct task_struct* task, void* to, __u64 bytes, __u64 address) {
  return bpf_copy_from_user_task(to, bytes, (void*)address, task, 0) == 0;
}

INLINE bool IsStillThere(const struct Capture* capture, struct task_struct* task) {
  return IsStillWaiting(capture, task);
}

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
  if (!thread) return 0;
  struct Workspace* space = BeginParked(task, thread);
  if (!space) return 0;
  bpf_map_delete_elem(&wanted_waits, &space->capture.record.sample.wait_id);
  Capture(&space->capture, task, thread, ReadKernelFrames(&space->capture, task));
  return 0;
}
