// Keeps each thread's ledger, using the scheduler's tracepoints.
#include "bpf/files.h"
#include "bpf/ledger.h"

INLINE void SwitchOut(struct task_struct* task, struct Thread* thread, bool preempted, __u64 now) {
  MendArrival(task, thread, now);
  const __u64 stolen = StolenFromTurn(task, thread, now);
  const __u32 state = preempted ? 0 : TaskState(task);
  LeaveCpu(task, thread,
           state == 0          ? kRunqueue
           : state & kTaskDead ? kExited
                               : BlockedBucket(task, state, thread),
           now);
  OrderStores();  // until the turn has ended, a reading adds its stolen time by itself
  thread->stolen += stolen;
  if (state & kTaskTraced && !thread->debugged) {
    thread->debugged = 1;
    SendThreadEvent(kEventDebugged, task, thread, now, BPF_RB_FORCE_WAKEUP);
  }
  NoteCodeSize(task, thread, now);
  if (!(state & kTaskDead)) return;
  // When a whole process ends, the daemon must let go of its files at once.
  const bool is_last = BPF_CORE_READ(task, signal, live.counter) == 0;
  SendThreadEvent(kEventExit, task, thread, now, is_last ? WakeSoon(now) : WakeIfFilling());
  ForgetTask(&thread_table, task);
}

SEC("tp_btf/sched_switch")
int OnSwitch(__u64* arguments) {
  struct task_struct* previous = (void*)arguments[1];
  struct task_struct* next = (void*)arguments[2];
  struct Thread* leaving = Tracked(previous);
  __u64 now = 0;
  if (leaving) {
    now = bpf_ktime_get_ns();
    SwitchOut(previous, leaving, (bool)arguments[0], now);
  }
  struct Thread* arriving = Tracked(next);
  if (!arriving) return 0;
  if (!now) now = bpf_ktime_get_ns();
  MendDeparture(next, arriving, now);
  ArriveOnCpu(next, arriving, now);
  NoteCodeSize(next, arriving, now);
  if (TakesWaitStacks(arriving)) EndWait(arguments, next, arriving, now);
  return 0;
}

SEC("tp_btf/sched_wakeup")
int OnWakeup(__u64* arguments) {
  struct task_struct* task = (void*)arguments[0];
  struct Thread* thread = Tracked(task);
  if (!thread) return 0;
  __u64 now = bpf_ktime_get_ns();
  // A thread can be woken before it has left its CPU.
  if (!IsOnCpu(task)) MendDeparture(task, thread, now);
  if (thread->bucket > kRunqueue) Enter(thread, kRunqueue, now);
  return 0;
}

// The kernel delivers to a loopback socket in a soft interrupt, within the sender's system call.
INLINE bool IsSending(struct task_struct* task) {
  const struct pt_regs* regs = UserRegisters(task);
  __u64 number = SyscallNumber(regs);
  barrier_var(number);
  return number < kSyscalls && settings.syscall_target[number] == kTargetWritten &&
         TypeOf(FileOf(task, FirstSyscallArgument(regs, false))) == kTypeSocket;
}

// Unlike sched_wakeup, this runs in the waker's own context.
SEC("tp_btf/sched_waking")
int OnWaking(__u64* arguments) {
  struct Thread* thread = Tracked((void*)arguments[0]);
  if (!thread || thread->bucket <= kRunqueue) return 0;
  struct task_struct* task = CurrentTask();
  struct Thread* waker = Tracked(task);
  if (!waker) return 0;
  if (!IsInterrupted(task, arguments) || (thread->bucket == kBlockedPipe && IsSending(task)))
    thread->wait.waker = waker->key;
  return 0;
}
