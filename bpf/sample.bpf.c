// Timer samples of running threads.
#define STACKS
#include "bpf/stacks.h"

// Used only in interrupts, which do not nest.
MAP(BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct Capture, 1, 0) scratch SEC(".maps");

INLINE struct Capture* Scratch(void) {
  __u32 zero = 0;
  return bpf_map_lookup_elem(&scratch, &zero);
}

INLINE struct task_struct* TaskOf(struct Capture* capture) { return bpf_get_current_task_btf(); }

INLINE bool ReadUser(struct task_struct* task, void* to, __u32 bytes, __u64 address) {
  return bpf_probe_read_user(to, bytes, (void*)address) == 0;
}

#define OWN(name) name
#include "bpf/capture.h"

struct bpf_perf_event_data {
  struct pt_regs regs;
  __u64 sample_period;
};

// A thread can be under several samplers: its CPU's, and a fast one for each recording. One fast
// sampler speaks for it for as long as it keeps firing, so that no stretch of time weighs double.
// Fast samplers tell themselves apart by their periods.
INLINE bool SpeaksFor(struct Thread* thread, __u64 period) {
  __u64 cpu_time = thread->ns[kOnCpu] + (bpf_ktime_get_ns() - thread->since);
  bool claimed = thread->boost_period && cpu_time - thread->boost_seen_at < settings.base_period;
  if (period == settings.base_period) return !claimed;
  if (claimed && period != thread->boost_period) return false;
  thread->boost_period = period;
  thread->boost_seen_at = cpu_time;
  return true;
}

SEC("perf_event")
int OnSample(struct bpf_perf_event_data* context) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct Thread* thread = Tracked(task);
  if (!thread) return 0;
  __u64 period = context->sample_period;
  struct Capture* capture = Scratch();
  if (!capture || !SpeaksFor(thread, period)) return 0;
  __u64* kernel = capture->record.stack.kernel;
  long kernel_bytes = bpf_get_stack(context, kernel, kMaxKernelFrames * sizeof(__u64), 0);
  capture->record.key.bucket = kOnCpu;
  Capture(capture, task, thread, kernel_bytes, period);
  return 0;
}
