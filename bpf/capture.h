// Takes a thread's whole stack, and adds the sample's time to that stack's sum. walker.h lists what
// the including program must define.
#pragma once

#include "bpf/native.h"
#include "bpf/object.h"
#include "bpf/python.h"

INLINE void AddTime(const struct SampleKey* key, __u64 ns) {
  if (!ns) return;
  struct SampleSum zero = {};
  struct SampleSum* sum =
      control.sums_side ? FindOrAdd(&samples1, key, &zero) : FindOrAdd(&samples0, key, &zero);
  if (!sum) return Lose(kLossSample);
  ADD(sum->ns, ns);
  ADD(sum->count, 1);
}

// The sums hold only a stack's hash, so we send the daemon the frames of each new stack. Returns
// false if the ring has no room for them.
INLINE bool Announce(struct StackEvent* stack) {
  if (IsKnown(stack->hash)) return true;
  __u64 count = stack->python_count;
  barrier_var(count);
  if (count > kMaxPythonFrames || !RingHasRoom()) return false;
  __u64 bytes = __builtin_offsetof(struct StackEvent, python) + count * sizeof(struct PythonFrame);
  if (bpf_ringbuf_output(&events, stack, bytes, WakeIfFilling())) return false;
  MarkKnown(stack->hash);
  return true;
}

// Sends only the leaf of a stack that is lost because the daemon is behind. The leaf takes little
// room, and is enough to recognise most kinds of spin.
INLINE bool SendLeaf(const struct UnfinishedStackEvent* record, struct task_struct* task) {
  if (record->sample.key.bucket != kOnCpu || record->sample.wait_id || !record->sample.ns ||
      bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > settings.ring_bytes / 8 * 5)
    return false;
  struct LeafEvent event = {record->stack.header, record->sample, record->stack.process_key,
                            record->exec_id, ProgramCounter(UserRegisters(task))};
  event.header.type = kEventLeaf;
  return bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_NO_WAKEUP) == 0;
}

INLINE int AddSample(struct Capture* capture, struct task_struct* task) {
  struct UnfinishedStackEvent* record = &capture->record;
  struct SampleKey* key = &record->sample.key;
  if (!IsStillThere(capture, task)) return kWalkRoot;
  Mix(capture, record->stack.status << 1 | record->stack.python_status);
  if (record->stack.status != kWalkMiss && Announce(&record->stack)) {
    key->stack = record->stack.hash;
  } else if (SendLeaf(record, task)) {
    return kWalkRoot;
  }
  if (record->walk.in_call) key->call = record->sample.own_call;
  key->own_call = record->walk.in_call;

  if (record->sample.wait_id || (record->sample.period && RingHasRoomForSteps())) {
    struct SampleEvent event = {record->stack.header, record->sample};
    event.header.type = kEventSample;
    bpf_ringbuf_output(&events, &event, sizeof(event), WakeIfFilling());
  }
  AddTime(key, record->sample.ns);
  key->bucket = kRunqueue;
  key->waker = 0;
  AddTime(key, record->sample.runqueue_ns);
  return kWalkRoot;
}
DEFINE_STEP(AddSample)

INLINE int MixKernelFrame(struct Capture* capture, struct task_struct* task) {
  __u64 index = capture->frame++;
  barrier_var(index);
  if (index >= kMaxKernelFrames || index >= capture->record.stack.kernel_count) return kWalkRoot;
  Mix(capture, capture->record.stack.kernel[index]);
  return kWalkOn;
}
DEFINE_STEP(MixKernelFrame)

// The caller must have put the sample, and `kernel_bytes` of kernel frames, into `capture`.
INLINE void Capture(struct Capture* capture, struct task_struct* task, const struct Thread* thread,
                    long kernel_bytes) {
  struct UnfinishedStackEvent* record = &capture->record;
  struct StackEvent* stack = &record->stack;
  stack->header = (struct EventHeader){.time = bpf_ktime_get_ns(), .type = kEventStack};
  stack->hash = control.stack_salt;
  stack->process_key = thread->process_key;
  stack->kernel_count = kernel_bytes > 0 ? (__u64)kernel_bytes / sizeof(__u64) : 0;
  stack->native_count = stack->python_count = 0;
  stack->python_status = kWalkRoot;
  record->exec_id = OF(task, self_exec_id);
  record->sample.key.thread_key = thread->key;
  record->sample.key.uid = OwnerOf(task);
  record->sample.key.before_exec = (OF(task, flags) & kFlagBeforeExec) != 0;
  record->sample.own_call = thread->call.call;
  const struct Call* latest = bpf_map_lookup_elem(&latest_calls, &stack->process_key);
  if (latest) record->sample.key.call = *latest;
  stack->object.kind = kObjectNone;
  if (IsWait(&record->sample) ||
      (thread->recorded && record->sample.key.bucket == kOnCpu && stack->kernel_count))
    ReadObject(capture, task);
  capture->frame = 0;
  REPEAT(MixKernelFrame, kMaxKernelFrames, capture, task);

  const struct pt_regs* regs = UserRegisters(task);
  StartWalk(&record->walk, regs);
  record->walk.call_return = thread->call.return_address;
  record->walk.call_sp = thread->call.sp + sizeof(__u64);
  record->walk.in_call = 0;
  int status = kWalkMiss;
  if (!OF(task, mm) || ClassOfSyscall(task, SyscallNumber(regs)) == kSyscallExec) {
    status = kWalkRoot;  // during exec or exit, the thread has only kernel frames
  } else if (RunsCompatCode(regs)) {
    status = kWalkBroken;
  } else {
    if (settings.read_user_stacks) stack->python_status = REPEAT(WalkPython, 1, capture, task);
    if (settings.unwind_in_kernel)
      status = REPEAT(AddNativeFrame, kMaxNativeFrames + 1, capture, task);
  }
  if (status == kWalkMiss && REPEAT(Ship, 1, capture, task) == kWalkMiss) return;
  stack->status = status == kWalkOn ? kWalkBroken : status;
  REPEAT(AddSample, 1, capture, task);
}
