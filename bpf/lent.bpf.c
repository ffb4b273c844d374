// Does what parked.bpf.c does, on a kernel where a program cannot read another task's memory. A
// capture asks for the memory that it lacks, and gives up. The daemon reads that memory, lends it,
// and runs the program again, until a capture has lacked nothing.
#define HAS_TASK_POINTERS false  // a step gets its task as a number
#include "bpf/parked.h"

MAP(BPF_MAP_TYPE_ARRAY, __u32, struct Lender, kCaptureLanes, BPF_F_MMAPABLE) lenders SEC(".maps");
MAP(BPF_MAP_TYPE_HASH, struct LoanKey, struct Loan, (kCaptureLanes * kMaxLoans), 0)
loans SEC(".maps");

// Returns where the memory has been lent, or 0.
__noinline __u64 FindLent(__u64 address, __u64 bytes) {
  const __u32 lane = Lane();
  struct Workspace* space = bpf_map_lookup_elem(&workspaces, &lane);
  if (!space) return 0;
  struct Lender* lender = bpf_map_lookup_elem(&lenders, &lane);
  if (!lender) return 0;
  const __u64 skipped = address % kBlockBytes;
  const struct LoanKey key = {address - skipped,
                              (skipped + bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes,
                              space->pid, lane};
  const struct Loan* loan = bpf_map_lookup_elem(&loans, &key);
  if (loan) {
    space->memory = (__u64)lender->memory;
    barrier();  // so that the verifier takes it for a number
    return skipped + bytes <= loan->bytes ? space->memory + loan->offset + skipped : 0;
  }
  space->lacks_memory = 1;
  __u64 count = lender->count;
  barrier_var(count);
  if (count >= kMaxLoanRequests) return 0;
  lender->requests[count] = key;
  lender->count = count + 1;
  return 0;
}

// A copy from address 0 fails, and leaves zeros.
INLINE bool ReadUser(struct task_struct* task, void* to, __u64 bytes, __u64 address) {
  return bpf_probe_read_kernel(to, bytes, (void*)FindLent(address, bytes)) == 0;
}

INLINE bool IsStillThere(const struct Capture* capture, struct task_struct* task) {
  return !((const struct Workspace*)capture)->lacks_memory && IsStillWaiting(capture, task);
}

#define CAPTURE_OF_STEP ((struct Capture*)Workspace())
#define TASK_OF_STEP ((struct task_struct*)((struct Workspace*)capture)->task)
#define STEP_SUFFIX FromLoans
#include "bpf/global_steps.h"
// That must come first.
#include "bpf/capture.h"

SEC("iter/task")
int CaptureFromLoans(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  if (!task) return 0;
  struct Thread* thread = Tracked(task);
  if (!thread) return 0;
  struct Workspace* space = BeginParked(task, thread);
  if (!space) return 0;
  space->task = (__u64)task;
  space->pid = thread->pid;
  space->lacks_memory = 0;
  Capture(&space->capture, task, thread, ReadKernelFrames(&space->capture, task));
  if (!space->lacks_memory)
    bpf_map_delete_elem(&wanted_waits, &space->capture.record.sample.wait_id);
  return 0;
}
