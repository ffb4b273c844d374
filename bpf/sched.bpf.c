// The ledger: moves a thread from bucket to bucket as the scheduler moves it.
#include "bpf/thread.h"

INLINE void Enter(struct Thread* thread, __u32 bucket, __u64 now) {
  __u64 from = thread->bucket;
  if (from >= kBuckets) return;
  if (now > thread->since) {
    thread->ns[from] += now - thread->since;
    barrier();
    thread->since = now;
    barrier();
  }
  thread->bucket = bucket;
}

INLINE void SwitchOut(struct task_struct* task, struct Thread* thread, bool preempted, __u64 now) {
  __u32 state = TaskState(task);
  if (preempted || state == 0) return Enter(thread, kRunqueue, now);
  if (!(state & kTaskDead)) return Enter(thread, BlockedBucket(task, state, thread), now);
  Enter(thread, kExited, now);
  SendThreadEvent(kEventExit, task, thread, now, WakeIfFilling());
}

SEC("tp_btf/sched_switch")
int OnSwitch(__u64* arguments) {
  struct task_struct* previous = (void*)arguments[1];
  struct Thread* leaving = Tracked(previous);
  __u64 now = 0;
  if (leaving) {
    now = bpf_ktime_get_ns();
    SwitchOut(previous, leaving, (bool)arguments[0], now);
  }
  struct Thread* arriving = Tracked((void*)arguments[2]);
  if (arriving) Enter(arriving, kOnCpu, now ? now : bpf_ktime_get_ns());
  return 0;
}

SEC("tp_btf/sched_wakeup")
int OnWakeup(__u64* arguments) {
  struct Thread* thread = Tracked((void*)arguments[0]);
  // A thread can be woken before it has left its CPU.
  if (thread && thread->bucket > kRunqueue) Enter(thread, kRunqueue, bpf_ktime_get_ns());
  return 0;
}
