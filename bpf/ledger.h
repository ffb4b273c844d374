// Moves a thread from bucket to bucket.
#pragma once

#include "bpf/thread.h"
#include "bpf/waits.h"

INLINE void Enter(struct Thread* thread, __u32 bucket, __u64 now) {
  __u64 from = thread->bucket;
  if (from >= kBuckets) return;
  if (from == kOnCpu) {
    thread->wait.blocked_ns = thread->wait.runqueue_ns = thread->wait.waker = 0;
    thread->wait.began = thread->wait.woke = now;
  } else if (from == kRunqueue) {
    thread->wait.runqueue_ns = Unreported(thread, now);
  } else {
    thread->wait.blocked_ns = Unreported(thread, now);
    thread->wait.bucket = from;
    thread->wait.woke = now;
  }
  if (now > thread->since) {
    thread->ns[from] += now - thread->since;
    OrderStores();
    thread->since = now;
    OrderStores();
  }
  thread->bucket = bucket;
}

INLINE void CopySchedulerCounts(struct task_struct* task, struct Thread* thread) {
  thread->runtime = RunningTime(task);
  thread->sleeps = OF(task, nvcsw);
  thread->departures = Departures(task);
}

INLINE void ArriveOnCpu(struct task_struct* task, struct Thread* thread, __u64 now) {
  thread->stolen_at_arrival = StolenFromCpu(task);
  Enter(thread, kOnCpu, now);
}

INLINE void LeaveCpu(struct task_struct* task, struct Thread* thread, __u32 bucket, __u64 now) {
  Enter(thread, bucket, now);
  CopySchedulerCounts(task, thread);
  RememberSyscall(thread, bucket);
}

// The kernel does not promise to run our program at every switch. MendArrival and MendDeparture put
// a missed switch into the ledger. They work out when it happened from the scheduler's own count of
// the thread's running time.

INLINE void MendArrival(struct task_struct* task, struct Thread* thread, __u64 now) {
  if (thread->bucket != kOnCpu)
    ArriveOnCpu(task, thread, now - (RunningTime(task) - thread->runtime));
}

// The thread must be off its CPU.
INLINE void MendDeparture(struct task_struct* task, struct Thread* thread, __u64 now) {
  if (thread->bucket != kOnCpu) {
    if (thread->departures == Departures(task)) return;
    // We missed a whole turn on a CPU. The wait before it must not get the next wait's stack.
    Enter(thread, kOnCpu, thread->since);
  }
  __u64 left = thread->since + (RunningTime(task) - thread->runtime);
  __u32 bucket =
      OF(task, nvcsw) == thread->sleeps ? kRunqueue : BlockedBucket(task, TaskState(task), thread);
  LeaveCpu(task, thread, bucket, left < now ? left : now);
}
