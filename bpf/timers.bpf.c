// Counts and times the calls of the functions that a recording has named. A call is known by the
// stack pointer at its entry, which is the same again at its exit. So a call that is left by an
// exception or by longjmp only stays untimed.
#include "bpf/abi/timers.h"

#include "bpf/state.h"

enum {
  // A call takes two traps. Each thread earns the usual budget, and each function of a process has
  // a limit too, because short threads would never use up their own.
  kTrapsOfThread = 2 * kCallsPerSecond,
  kTrapsOfFunction = 20 * kCallsPerSecond,
  kTrapsOverBudget = 100,
};

struct CallPlace {
  __u64 where;  // a stack pointer, or for `outermost_calls` a thread's key
  __u64 timer;
};

struct OpenCall {
  __u64 sp;
  __u64 return_address;
  __u64 thread_key;
  __u32 window;
  __u16 is_outermost;
  __u16 jumps_back;
  struct CallTime began;  // the clock, and the thread's ledger; 0 if the start was not seen
};

MAP(BPF_MAP_TYPE_HASH, __u32, struct Timer, kMaxTimers, 0) timers SEC(".maps");
MAP(BPF_MAP_TYPE_LRU_HASH, struct CallPlace, struct OpenCall, 4096, 0)
open_calls SEC(".maps"), outermost_calls SEC(".maps");

INLINE __u64 WordAt(__u64 address) {
  __u64 word = 0;
  bpf_probe_read_user(&word, sizeof(word), (void*)address);
  return word;
}

INLINE struct CallTime TimeOf(const struct Thread* thread, __u64 now) {
  return (struct CallTime){now, CpuTime(thread, now), thread->ns[kRunqueue]};
}

INLINE bool IsSameCall(const struct OpenCall* a, const struct OpenCall* b) {
  return a->return_address == b->return_address && a->window == b->window;
}

// The function's own jump is always inside a call, even if Go has just moved that call's stack.
INLINE void OnJumpBack(union TimerCookie cookie, __u64 sp) {
  const struct CallPlace place = {sp, cookie.fields.timer};
  const struct OpenCall call = {sp, WordAt(sp), .window = cookie.fields.window, .jumps_back = 1};
  struct OpenCall* open = bpf_map_lookup_elem(&open_calls, &place);
  if (open && IsSameCall(open, &call)) {
    open->jumps_back = 1;
  } else if (cookie.fields.place == kAtJumpBack) {
    bpf_map_update_elem(&open_calls, &place, &call, BPF_ANY);
  }
}

INLINE void OnTimedEntry(struct Timer* timer, const struct Thread* thread, union TimerCookie cookie,
                         __u64 sp) {
  const struct CallPlace place = {sp, cookie.fields.timer};
  struct OpenCall call = {sp, WordAt(sp), thread->key, cookie.fields.window};
  struct OpenCall* open = bpf_map_lookup_elem(&open_calls, &place);
  if (open && open->jumps_back && IsSameCall(open, &call)) {
    open->jumps_back = 0;
    return;
  }
  ADD(timer->calls, 1);
  const struct CallPlace of_thread = {thread->key, cookie.fields.timer};
  const struct OpenCall* outer = bpf_map_lookup_elem(&outermost_calls, &of_thread);
  call.is_outermost = !outer || outer->window != call.window || outer->sp <= sp ||
                      WordAt(outer->sp) != outer->return_address;
  if (call.is_outermost) bpf_map_update_elem(&outermost_calls, &of_thread, &call, BPF_ANY);
  call.began = TimeOf(thread, bpf_ktime_get_ns());
  bpf_map_update_elem(&open_calls, &place, &call, BPF_ANY);
}

// The least and the slowest are not atomic. They can be wrong only if two threads set a record
// within the same few nanoseconds.
INLINE void AddCall(struct Timer* timer, const struct Thread* thread, const struct OpenCall* call,
                    __u64 now) {
  struct CallTime took = {now - call->began.ns};
  if (call->thread_key == thread->key) {
    took.runqueue_ns = thread->ns[kRunqueue] - call->began.runqueue_ns;
    took.cpu_ns = CpuTime(thread, now) - call->began.cpu_ns;
    if (took.ns > took.cpu_ns + took.runqueue_ns)
      took.blocked_ns = took.ns - took.cpu_ns - took.runqueue_ns;
  }
  ADD(timer->timed, 1);
  ADD(timer->ns, took.ns);
  __u64 size = HighestBit(took.ns);
  barrier_var(size);
  if (size < kDurationClasses) ADD(timer->histogram[size], 1);
  if (!timer->least_ns || took.ns < timer->least_ns) timer->least_ns = took.ns;
  if (took.ns > timer->slowest.ns) {
    timer->slowest = took;
    timer->slowest_began = call->began.ns;
    timer->slowest_thread = thread->key;
    timer->slowest_pid = thread->pid;
    timer->slowest_tid = thread->tid;
  }
  if (!call->is_outermost) return;
  ADD(timer->outer.ns, took.ns);
  ADD(timer->outer.cpu_ns, took.cpu_ns);
  ADD(timer->outer.runqueue_ns, took.runqueue_ns);
  ADD(timer->outer.blocked_ns, took.blocked_ns);
}

INLINE void OnTimedExit(struct Timer* timer, const struct Thread* thread, union TimerCookie cookie,
                        __u64 sp, __u64 now) {
  const struct CallPlace place = {sp, cookie.fields.timer};
  const struct OpenCall* call = bpf_map_lookup_elem(&open_calls, &place);
  if (!call) {
    // The first call began before the probes came.
    if (!timer->calls && cookie.fields.place == kAtExit) ADD(timer->calls, 1);
    return;
  }
  if (call->began.ns && call->window == cookie.fields.window && call->return_address == WordAt(sp))
    AddCall(timer, thread, call, now);
  const struct CallPlace of_thread = {call->thread_key, cookie.fields.timer};
  if (call->is_outermost) bpf_map_delete_elem(&outermost_calls, &of_thread);
  bpf_map_delete_elem(&open_calls, &place);
}

INLINE void GovernTimer(struct Timer* timer, struct Thread* thread, union TimerCookie cookie,
                        __u64 now) {
  const bool of_thread = Spend(&thread->timing_budget_spent_until, BudgetClock(thread, now),
                               kSecond / kTrapsOfThread, kTrapsOfThread);
  const bool of_function =
      Spend(&timer->budget_spent_until, now, kSecond / kTrapsOfFunction, kTrapsOfFunction / 2);
  if ((of_thread && of_function) || timer->closed_window == cookie.fields.window ||
      ++timer->over_budget < kTrapsOverBudget)
    return;
  struct TimerEvent event = {{.time = now, .type = kEventTimerOverBudget}, cookie.fields.timer};
  // If the ring is full, the next trap tries again.
  if (bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_FORCE_WAKEUP)) return;
  timer->closed_window = cookie.fields.window;
  timer->over_budget = 0;
}

INLINE int OnTimedTrap(struct pt_regs* regs) {
  const union TimerCookie cookie = {.bits = CookieOf(regs)};
  const __u32 id = cookie.fields.timer;
  struct task_struct* task = CurrentTask();
  struct Thread* thread = Tracked(task);
  struct Timer* timer = bpf_map_lookup_elem(&timers, &id);
  if (!thread || !timer || timer->process_key != thread->process_key) return 0;
  const __u64 now = bpf_ktime_get_ns();
  GovernTimer(timer, thread, cookie, now);
  const bool counts =
      (!timer->viewer || timer->viewer == OwnerOf(task)) &&
      !(timer->after_exec && BPF_CORE_READ(task, group_leader, flags) & kFlagBeforeExec);
  const __u64 sp = StackAtProbe(regs);
  if (counts && cookie.fields.place == kAtEntry) {
    if (timer->closed_window != cookie.fields.window) OnTimedEntry(timer, thread, cookie, sp);
  } else if (counts && cookie.fields.place >= kAtJumpBack) {
    OnJumpBack(cookie, sp);
  } else if (counts) {
    OnTimedExit(timer, thread, cookie, sp, now);
  }
  ++thread->single_stepped_traps;
  thread->tracing_ns += bpf_ktime_get_ns() - now;
  return 0;
}

SEC("uprobe")
int OnTimed(struct pt_regs* regs) { return OnTimedTrap(regs); }

SEC("uprobe")
int OnTimedMulti(struct pt_regs* regs) { return OnTimedTrap(regs); }
