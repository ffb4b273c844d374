// Decides which threads are tracked: those born in scope, and older ones that a reading adopts.
#include "bpf/ledger.h"

__u64 daemon_namespace;
__u32 daemon_level;
__u64 daemon_key;
__u64 scope_key;  // keeps out a later process that reuses the scope's pid

enum { kMaxAncestors = 128 };

MAP(BPF_MAP_TYPE_HASH, __u64, __u8, kMaxRecordedProcesses, BPF_F_NO_PREALLOC)
recorded_processes SEC(".maps");

INLINE struct Thread* Track(struct task_struct* task, __u64 now, bool adopted) {
  static struct Thread zeros;
  struct Thread* thread = ValueOfTask(&threads, &thread_table, task, &zeros);
  if (!thread) {
    Lose(kLossThread);
    return 0;
  }
  thread->process_key = ProcessKey(task);
  thread->tid = VisibleId(BPF_CORE_READ(task, thread_pid));
  thread->pid = VisiblePid(task);
  thread->own_tid = OwnId(BPF_CORE_READ(task, thread_pid));
  thread->tracked_since = thread->since = thread->wait.began = thread->wait.woke = now;
  thread->adopted = adopted;
  thread->own = thread->process_key == daemon_key;
  CopySchedulerCounts(task, thread);
  thread->syscall_bucket = kBlockedOther;
  thread->bucket = kRunqueue;
  if (adopted) {
    __u32 state = TaskState(task);
    if (IsOnCpu(task)) {
      ArriveOnCpu(task, thread, now);
    } else if (state) {
      thread->bucket = BlockedBucket(task, state, thread);
      thread->wait.began -= AsleepFor(task, now);
      RememberSyscall(thread, thread->bucket);
    }
  }
  OrderStores();
  thread->key = OF(task, start_time) << kPidBits | OF(task, pid);
  return thread;
}

INLINE bool IsVisibleJob(struct task_struct* task) {
  return !(OF(task, flags) & kFlagKernelThread) && VisibleId(BPF_CORE_READ(task, thread_pid));
}

INLINE bool DescendsFromScope(struct task_struct* task) {
  for (int i = 0; i < kMaxAncestors; ++i) {
    __u32 pid = VisiblePid(task);
    if (pid == 0) return false;
    if (pid == settings.scope_pid) {
      __u64 key = ProcessKey(task);
      if (!scope_key) scope_key = key;
      return scope_key == key;
    }
    task = BPF_CORE_READ(task, real_parent);
  }
  return false;
}

// Unlike sched_process_fork, this sees the threads that io_uring makes.
SEC("tp_btf/task_newtask")
int OnFork(__u64* arguments) {
  struct task_struct* child = (void*)arguments[0];
  ForgetTask(&thread_table, child);  // in case we missed the last switch of an earlier task
  struct Thread* creator = Tracked(CurrentTask());
  if (settings.scope_pid && !creator) return 0;
  if (!IsVisibleJob(child)) return 0;
  __u64 now = bpf_ktime_get_ns();
  struct Thread* thread = Track(child, now, false);
  if (!thread) return 0;
  if (creator) {
    thread->creator_tid = creator->tid;
    thread->recorded = creator->recorded;
    thread->own = creator->own;
  }
  // A new process may need probes of its own at once; a new thread can wait.
  __u64 wakeup = thread->tid == thread->pid ? WakeSoon(now) : WakeIfFilling();
  SendThreadEvent(kEventFork, child, thread, now, wakeup);
  if (creator && TakesWaitStacks(creator) && thread->tid != thread->pid)
    CaptureCreator(arguments, creator, thread->key, now);
  return 0;
}

SEC("tp_btf/sched_process_exec")
int OnExec(__u64* arguments) {
  struct task_struct* task = (void*)arguments[0];
  struct Thread* thread = Tracked(task);
  if (!thread) return 0;
  thread->tid = thread->pid;  // whichever thread called exec now leads the process
  thread->own_tid = OwnId(BPF_CORE_READ(task, thread_pid));
  thread->code_pages = 0;
  thread->probe.probe_id = 0;
  thread->call = (struct OuterCall){};
  bpf_map_delete_elem(&latest_calls, &thread->process_key);

  struct ExecEvent* exec = bpf_ringbuf_reserve(&events, sizeof(*exec), 0);
  if (!exec) {
    Lose(kLossEvent);
    return 0;
  }
  StartThreadEvent(&exec->event, kEventExec, task, thread, bpf_ktime_get_ns());
  __u64 start = BPF_CORE_READ(task, mm, arg_start);
  __u64 bytes = BPF_CORE_READ(task, mm, arg_end) - start;
  if (bytes > kCommandBytes) bytes = kCommandBytes;
  exec->command_bytes = bpf_probe_read_user(exec->command, bytes, (void*)start) ? 0 : bytes;
  // A process in other cgroups than its parent may have been moved into a job by a scheduler. The
  // daemon can read its cgroups only while it lives, so we wake the daemon at once.
  bool moved = BPF_CORE_READ(task, real_parent, cgroups) != BPF_CORE_READ(task, cgroups);
  bpf_ringbuf_submit(exec, moved ? BPF_RB_FORCE_WAKEUP : WakeIfFilling());
  return 0;
}

// Notes in the reading if the ledger has the thread in the wrong bucket, so that the daemon can
// mend its own copy. We leave the kernel's ledger alone, because another CPU may be changing it.
INLINE void CompareWithScheduler(struct ThreadReading* reading, struct task_struct* task,
                                 const struct Thread* thread) {
  const __u32 state = TaskState(task);
  reading->ran_ns = RunningTime(task) - thread->runtime;
  if (IsOnCpu(task)) {
    reading->found_in = kOnCpu;
    reading->misplaced = reading->bucket != kOnCpu && reading->ran_ns > kShortestOpenWait;
  } else if (reading->bucket == kOnCpu) {
    reading->found_in = BlockedBucket(task, state, thread);
    reading->misplaced =
        OF(task, nvcsw) != thread->sleeps &&
        reading->bucket_since + reading->ran_ns + settings.base_period < reading->time;
  } else {
    reading->frozen = reading->bucket > kRunqueue && IsFrozen(task, state);
  }
  OrderLoads();
  if (thread->since != reading->bucket_since) reading->misplaced = 0;
}

// Only one thread of the daemon takes readings, so one buffer will do.
struct ThreadReading next_reading;

// Takes a reading: writes out the ledger of every tracked thread, including any open wait.
SEC("iter/task")
int ReadThreads(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  if (!task) return 0;
  if (!daemon_namespace) {
    FindUserRegisters();
    struct pid* own = BPF_CORE_READ(CurrentTask(), thread_pid);
    daemon_key = ProcessKey(CurrentTask());
    daemon_level = BPF_CORE_READ(own, level);
    struct upid* number = NumberAt(own, daemon_level);
    daemon_namespace = (__u64)BPF_CORE_READ(number, ns);
  }
  struct Thread* thread = Tracked(task);
  if (!thread) {
    if (!control.adopt || OF(task, exit_state) || !IsVisibleJob(task)) return 0;
    if (settings.scope_pid && !DescendsFromScope(task)) return 0;
    thread = Track(task, bpf_ktime_get_ns(), true);
    if (!thread) return 0;
  }
  if (thread->bucket == kExited) return 0;
  if (thread->tracked_since < control.recorded_at)
    thread->recorded = bpf_map_lookup_elem(&recorded_processes, &thread->process_key) != 0;

  const __u64 wait_id = WaitId(task, thread);
  OrderLoads();
  ReadThread(&next_reading, task, thread, bpf_ktime_get_ns());
  CompareWithScheduler(&next_reading, task, thread);
  if (!next_reading.debugged) thread->debugged = 0;
  OrderLoads();
  // If the task has just died, its place in the table of threads may be another's already.
  if (!settings.task_storage && Tracked(task) != thread) return 0;
  if (TakesWaitStacks(thread) && WaitId(task, thread) == wait_id)
    DescribeOpenWait(&next_reading, thread, wait_id);
  // If the iterator's buffer is full, the kernel runs this program again for the same task. So the
  // wait counts as reported only once the reading has been written.
  if (bpf_seq_write(context->meta->seq, &next_reading, settings.reading_bytes) ||
      !next_reading.wait_id)
    return 0;
  thread->wait.reported_id = wait_id;
  thread->wait.reported_until = next_reading.time;
  return 0;
}
