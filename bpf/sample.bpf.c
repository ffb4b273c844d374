// Takes the stack of the running thread, when a timer fires and when a wait ends.
#define STACKS
#include "bpf/stacks.h"

// Used only in interrupts, which do not nest.
MAP(BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct Capture, 1, 0) scratch SEC(".maps");

INLINE struct Capture* Scratch(void) {
  __u32 zero = 0;
  return bpf_map_lookup_elem(&scratch, &zero);
}

// On some kernels, reading user memory in an interrupt can deadlock. This is the only such read.
INLINE bool ReadUser(struct task_struct* task, void* to, __u64 bytes, __u64 address) {
  return settings.read_user_stacks && bpf_probe_read_user(to, bytes, (void*)address) == 0;
}

// We have interrupted the thread itself, so its stack cannot change while we read it.
INLINE bool IsStillThere(const struct Capture* capture, struct task_struct* task) { return true; }

INLINE void* Reserve(__u64 bytes) { return bpf_ringbuf_reserve(&events, bytes, 0); }
INLINE void Submit(void* record, __u64 bytes, __u64 wakeup) { bpf_ringbuf_submit(record, wakeup); }
INLINE void Discard(void* record) { bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP); }

#define CAPTURE_OF_STEP Scratch()
#define TASK_OF_STEP CurrentTask()
#define STEP_SUFFIX Once
#include "bpf/global_steps.h"
// That must come first.
#include "bpf/capture.h"
#include "bpf/ledger.h"

struct bpf_perf_event_data {
  struct pt_regs regs;
  __u64 sample_period;
};

// Whether the sampler with this `period` is the one to use. A CPU can have two samplers, and if
// both sampled a thread, its time would count twice.
INLINE bool IsInCharge(__u64 period, bool wants_fast) {
  __u64 cpu = bpf_get_smp_processor_id();
  __u64 word = cpu / 64;
  barrier_var(word);
  bool fast = wants_fast && word < kCpuMaskWords && control.fast_cpus[word] >> cpu % 64 & 1;
  return fast == (period != settings.base_period);
}

SEC("perf_event")
int OnSample(struct bpf_perf_event_data* context) {
  struct task_struct* task = CurrentTask();
  const __u64 period = context->sample_period;
  const __u32 daemon = daemon_key & ((1 << kPidBits) - 1);
  __u32 own = OF(task, tgid) == daemon || BPF_CORE_READ(task, real_parent, tgid) == daemon;
  __u64* busy = bpf_map_lookup_elem(&busy_ns, &own);
  if (busy && OF(task, pid) != 0 && IsInCharge(period, true)) *busy += period;
  struct Thread* thread = Tracked(task);
  if (!thread) return 0;
  const __u64 now = bpf_ktime_get_ns();
  MendArrival(task, thread, now);
  NoteCodeSize(task, thread, now);
  struct Capture* capture = Scratch();
  if (!capture || thread->own || !IsInCharge(period, thread->recorded)) return 0;
  NoteGrowth(task, thread);
  __u64* kernel = capture->record.stack.kernel;
  long kernel_bytes = bpf_get_stack(context, kernel, kMaxKernelFrames * sizeof(__u64), 0);
  capture->record.sample = (struct Sample){.key = {.bucket = kOnCpu},
                                           .ns = period,
                                           .began = now,
                                           .woke = now,
                                           .ended = now,
                                           .period = period};
  Capture(capture, task, thread, kernel_bytes);
  thread->tracing_ns += bpf_ktime_get_ns() - now;
  return 0;
}

// Takes the stack that RequestCapture asked for. Every other irq_work interrupt runs this too.
SEC("tp_btf/" STACK_INTERRUPT)
int OnStackInterrupt(void* context) {
  struct task_struct* task = CurrentTask();
  struct Thread* thread = Tracked(task);
  struct Capture* capture = Scratch();
  if (!thread || !capture || thread->wait.requested_for != WaitId(task, thread)) return 0;
  const __u64 now = bpf_ktime_get_ns();
  struct Wait* wait = &thread->wait;
  capture->record.sample = (struct Sample){.key = {.waker = wait->waker, .bucket = wait->bucket},
                                           .ns = wait->blocked_ns,
                                           .runqueue_ns = wait->runqueue_ns,
                                           .wait_id = wait->expected_as,
                                           .began = wait->began,
                                           .woke = wait->woke,
                                           .ended = thread->since,
                                           .period = wait->period};
  wait->requested_for = 0;
  long kernel_bytes =
      bpf_get_stack(context, capture->record.stack.kernel, kMaxKernelFrames * sizeof(__u64), 0);
  Capture(capture, task, thread, kernel_bytes);
  thread->tracing_ns += bpf_ktime_get_ns() - now;
  return 0;
}
