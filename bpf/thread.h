// Describing a thread: who it is, and why it is asleep.
#pragma once

#include "bpf/usage.h"

// Set by the first reading, which runs in the daemon's own context.
extern __u64 daemon_namespace;
extern __u32 daemon_level;
extern __u64 daemon_key;

enum { kPidBits = 22 };

INLINE __u64 ProcessKey(struct task_struct* task) {
  return BPF_CORE_READ(task, group_leader, start_time) << kPidBits | BPF_CORE_READ(task, tgid);
}

INLINE struct upid* NumberAt(struct pid* pid, __u32 level) {
  return (void*)pid + bpf_core_field_offset(pid->numbers) + level * bpf_core_type_size(struct upid);
}

// The id in the daemon's PID namespace, or 0 for a task outside it.
INLINE __u32 VisibleId(struct pid* pid) {
  if (BPF_CORE_READ(pid, level) < daemon_level) return 0;
  struct upid* number = NumberAt(pid, daemon_level);
  return (__u64)BPF_CORE_READ(number, ns) == daemon_namespace ? BPF_CORE_READ(number, nr) : 0;
}

INLINE __u32 OwnId(struct pid* pid) {
  struct upid* number = NumberAt(pid, BPF_CORE_READ(pid, level));
  return BPF_CORE_READ(number, nr);
}

INLINE __u32 VisiblePid(struct task_struct* task) {
  return VisibleId(BPF_CORE_READ(task, group_leader, thread_pid));
}

INLINE __u32 BucketOfSyscall(struct task_struct* task, const struct pt_regs* regs, __u32 state,
                             const struct Thread* thread) {
  bool like_disk = state & kTaskUninterruptible;
  switch (ClassOfSyscall(task, SyscallNumber(regs))) {
    case kSyscallLock:
    case kSyscallMemory:
      return kBlockedLock;
    case kSyscallSleep:
      return kBlockedSleep;
    case kSyscallChild:
      return kBlockedChild;
    case kSyscallFile:
    case kSyscallExec:
      return kBlockedIo;
    case kSyscallStream:
      return like_disk ? kBlockedIo : kBlockedPipe;
    case kSyscallSelect:
      return (int)FirstSyscallArgument(regs, InCompatSyscall(task)) ? kBlockedPipe : kBlockedSleep;
    case kSyscallPoll:
      return (int)SecondSyscallArgument(regs, InCompatSyscall(task)) ? kBlockedPipe : kBlockedSleep;
    case kSyscallRestart:
      return thread->syscall_bucket;
    default:
      return BITS_OF(task, in_iowait) ? kBlockedIo : kBlockedOther;
  }
}

INLINE __u32 BlockedBucket(struct task_struct* task, __u32 state, const struct Thread* thread) {
  if (state & (kTaskStopped | kTaskTraced) || IsFrozen(task, state)) return kBlockedStopped;
  const struct pt_regs* regs = UserRegisters(task);
  return SyscallNumber(regs) < 0 ? kBlockedFault : BucketOfSyscall(task, regs, state, thread);
}

// After a stop interrupts a system call, the kernel restarts the call under another number. So we
// remember the bucket of the original call.
INLINE void RememberSyscall(struct Thread* thread, __u32 bucket) {
  if (bucket > kRunqueue && bucket != kBlockedStopped && bucket != kBlockedFault)
    thread->syscall_bucket = bucket;
}

// Fills `reading` while the thread may be switching on another CPU. We load the fields in the
// reverse of the order in which Enter stores them. A torn reading can then only overstate the
// current bucket, and the daemon trims the excess.
INLINE void ReadThread(struct ThreadReading* reading, struct task_struct* task,
                       const struct Thread* thread, __u64 now) {
  reading->bucket = thread->bucket;
  OrderLoads();
  reading->bucket_since = thread->since;
  OrderLoads();
  for (int i = 0; i < kBuckets; ++i) reading->ns[i] = thread->ns[i];
  reading->time = now;
  reading->wait_id = reading->open_wait_ns = reading->ran_ns = 0;
  reading->misplaced = reading->frozen = reading->found_in = 0;
  reading->thread_key = thread->key;
  reading->process_key = thread->process_key;
  reading->tracked_since = thread->tracked_since;
  reading->adopted = thread->adopted;
  reading->tid = thread->tid;
  reading->pid = thread->pid;
  reading->own_tid = thread->own_tid;
  reading->blocked_since = thread->wait.began;

  struct task_struct* parent = BPF_CORE_READ(task, real_parent);
  reading->parent_key = ProcessKey(parent);
  reading->ppid = VisiblePid(parent);
  reading->pgid = VisibleId(BPF_CORE_READ(task, signal, pids[kProcessGroupId]));
  reading->uid = OwnerOf(task);
  reading->gid = BPF_CORE_READ(task, real_cred, gid.val);

  reading->creator_tid = thread->creator_tid;
  reading->debugged = OF(task, ptrace) != 0;
  ReadUsage(reading, task, thread);
  __u64 mask_bytes = settings.reading_bytes - __builtin_offsetof(struct ThreadReading, cpu_mask);
  bpf_core_read(reading->cpu_mask, mask_bytes, &task->cpus_mask);
  bpf_core_read(reading->comm, sizeof(reading->comm), &task->comm);
}

INLINE void StartThreadEvent(struct ThreadEvent* event, __u32 type, struct task_struct* task,
                             const struct Thread* thread, __u64 now) {
  event->header = (struct EventHeader){.time = now, .type = type};
  ReadThread(&event->thread, task, thread, now);
}

INLINE void SendThreadEvent(__u32 type, struct task_struct* task, const struct Thread* thread,
                            __u64 now, __u64 wakeup) {
  struct ThreadEvent* event =
      bpf_ringbuf_reserve(&events, sizeof(event->header) + settings.reading_bytes, 0);
  if (!event) return Lose(kLossEvent);
  StartThreadEvent(event, type, task, thread, now);
  bpf_ringbuf_submit(event, wakeup);
}

// The kernel does not report unmapping, and the daemon must let go of a file that the job has
// unloaded. So we watch the size of the process's code, at each switch and each sample.
INLINE void NoteCodeSize(struct task_struct* task, struct Thread* thread, __u64 now) {
  const struct mm_struct* mm = OF(task, mm);
  if (!mm) return;
  const __u64 pages = OF(mm, exec_vm);
  if (pages < thread->code_pages && now - thread->code_shrank_at >= kShrinkQuietNs) {
    struct CodeShrankEvent event = {
        {.time = now, .type = kEventCodeShrank}, thread->process_key, thread->tid};
    // If the ring is full, we try again the next time.
    if (bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_FORCE_WAKEUP)) return;
    thread->code_shrank_at = now;
  }
  thread->code_pages = pages;
}
