// Takes a thread's stack and adds time to it. The includer defines, before including this:
//   ReadUser(task, to, bytes, address)  reads the thread's memory, and says whether it could
//   Scratch()                           a struct Capture that nothing else is using
//   OWN(name)                           a name that is unique to the includer
// The functions named with OWN are global, so the verifier checks each once, not once for every
// turn of the loop that calls it.
#pragma once

#include "bpf/stacks.h"
#include "bpf/unwind.h"

enum { kPageBytes = 4096, kMaxStackBytes = 64 << 20 };

INLINE void Mix(struct StackEvent* stack, __u64 word) {
  __u64 hash = (stack->hash ^ word) * 0x9e3779b97f4a7c15ULL;
  stack->hash = hash ^ hash >> 29;
}

// 1 if a <= b, for values below 2^63, without a branch for the verifier to follow.
INLINE __u64 AtMost(__u64 a, __u64 b) {
  __u64 difference = a - b - 1;
  barrier_var(difference);
  return difference >> 63;
}

INLINE const struct Mapping* FindMapping(const struct MappingTable* table, __u64 pc) {
  __u64 index = 0;
#pragma unroll
  for (__u64 step = kMaxMappings / 2; step > 0; step /= 2) {
    __u64 probe = index + step;
    barrier_var(probe);
    __u64 start = table->mappings[probe % kMaxMappings].start;
    index += step * (AtMost(probe + 1, table->count) & AtMost(start, pc));
  }
  barrier_var(index);
  const struct Mapping* mapping = &table->mappings[index % kMaxMappings];
  return mapping->start <= pc && pc < mapping->end ? mapping : 0;
}

INLINE const struct Rule* FindRule(__u32 module, __u64 offset) {
  struct PageKey key = {module, offset >> kRulePageShift};
  const struct PageRules* page = bpf_map_lookup_elem(&rule_pages, &key);
  __u32 zero = 0;
  const struct RuleArena* arena = bpf_map_lookup_elem(&rules, &zero);
  if (!page || !arena) return 0;
  __u64 index = page->first;
  const __u64 end = index + page->count;
#pragma unroll
  for (__u64 step = kRulePageBytes / 2; step > 0; step /= 2) {
    __u64 probe = index + step;
    barrier_var(probe);
    __u64 start = arena->rules[probe % kMaxRules].start;
    index += step * (AtMost(probe + 1, end) & AtMost(start, offset % kRulePageBytes));
  }
  barrier_var(index);
  return &arena->rules[index % kMaxRules];
}

__noinline int OWN(AddNativeFrame)(void) {
  struct Capture* capture = Scratch();
  if (!capture) return kWalkBroken;
  struct StackEvent* stack = &capture->record.stack;
  struct Walk* walk = &capture->record.walk;
  const struct MappingTable* table = bpf_map_lookup_elem(&mapping_tables, &stack->process_key);
  if (!table || table->exec_id != capture->record.exec_id) return kWalkMiss;

  // A return address can be the first byte after its function.
  __u64 is_return = walk->interrupted ^ 1;
  __u64 pc = walk->pc - is_return;
  const struct Mapping* mapping = FindMapping(table, pc);
  if (!mapping) return kWalkMiss;
  __u64 offset = pc - mapping->start + mapping->offset;
  const struct Rule* rule = FindRule(mapping->module, offset);
  if (!rule) return kWalkMiss;

  __u64 count = stack->native_count;
  if (count >= kMaxNativeFrames) return kWalkBroken;
  struct NativeFrame* frame = &stack->native[count];
  *frame = (struct NativeFrame){mapping->module, offset, is_return, walk->registers[kRegisterSp]};
  stack->native_count = count + 1;
  Mix(stack, *(__u64*)frame);
  return StepOut(walk, rule, TaskOf(capture));
}

INLINE void AddTime(const struct SampleKey* key, __u64 ns) {
  struct SampleSum zero = {};
  struct SampleSum* sum =
      control.sums_side ? FindOrAdd(&samples1, key, &zero) : FindOrAdd(&samples0, key, &zero);
  if (!sum) return Lose(kLossSample);
  __sync_fetch_and_add(&sum->ns, ns);
  __sync_fetch_and_add(&sum->count, 1);
}

// Sums hold only a stack's hash. Its frames go to the daemon the first time that it is seen.
INLINE bool Announce(struct StackEvent* stack) {
  if (bpf_map_lookup_elem(&known_stacks, &stack->hash)) return true;
  __u64 count = stack->native_count;
  if (count > kMaxNativeFrames) return false;
  __u64 bytes = __builtin_offsetof(struct StackEvent, native) + count * sizeof(struct NativeFrame);
  if (bpf_ringbuf_output(&events, stack, bytes, WakeIfFilling())) return false;
  __u8 yes = 1;
  bpf_map_update_elem(&known_stacks, &stack->hash, &yes, BPF_ANY);
  return true;
}

// Page by page, because a large local array may never have been touched. Such pages read as zeros.
INLINE bool ShipAs(struct Capture* capture, const __u64 room) {
  struct UnfinishedStackEvent* event = bpf_ringbuf_reserve(&events, sizeof(*event) + room, 0);
  if (!event) return false;
  bpf_probe_read_kernel(event, sizeof(*event), &capture->record);
  event->stack.header.type = kEventUnfinishedStack;
  struct task_struct* task = TaskOf(capture);
  for (__u64 at = 0; at < room && at < capture->record.memory_bytes; at += kPageBytes) {
    ReadUser(task, (char*)(event + 1) + at, kPageBytes, capture->record.memory_address + at);
  }
  bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
  return true;
}

// Hands the walk to the daemon, with the part of the stack that is left.
__noinline int OWN(Ship)(void) {
  struct Capture* capture = Scratch();
  if (!capture) return false;
  // The other half of the ring is kept for forks and exits.
  if (bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > settings.ring_bytes / 2) return false;

  struct task_struct* task = TaskOf(capture);
  __u64 sp = capture->record.walk.registers[kRegisterSp];
  __u64 start = (sp - kRedZoneBytes) & ~(__u64)(kPageBytes - 1);
  __u64 bytes = task->mm->start_stack - start;
  if (bytes > kMaxStackBytes) bytes = ThreadPointer(task) - start;
  if (bytes > kMaxShippedBytes) bytes = kMaxShippedBytes;
  bytes = (bytes + kPageBytes - 1) & ~(__u64)(kPageBytes - 1);
  if (!settings.read_user_stacks) bytes = 0;
  capture->record.memory_address = start;
  capture->record.memory_bytes = bytes;
  if (bytes <= kMaxShippedBytes / 16) return ShipAs(capture, kMaxShippedBytes / 16);
  if (bytes <= kMaxShippedBytes / 4) return ShipAs(capture, kMaxShippedBytes / 4);
  return ShipAs(capture, kMaxShippedBytes);
}

__noinline int OWN(MixKernelFrames)(void) {
  struct Capture* capture = Scratch();
  if (!capture) return 0;
  struct StackEvent* stack = &capture->record.stack;
  for (int i = 0; i < kMaxKernelFrames && i < stack->kernel_count; ++i)
    Mix(stack, stack->kernel[i]);
  return 0;
}

// Adds `ns` to the present stack of `task`. The caller has put `kernel_bytes` of kernel frames and
// the rest of the sample's key into `capture`.
INLINE void Capture(struct Capture* capture, struct task_struct* task, const struct Thread* thread,
                    long kernel_bytes, __u64 ns) {
  struct UnfinishedStackEvent* record = &capture->record;
  struct StackEvent* stack = &record->stack;
  stack->header = (struct EventHeader){.time = bpf_ktime_get_ns(), .type = kEventStack};
  stack->hash = control.stack_salt;
  stack->process_key = thread->process_key;
  stack->kernel_count = kernel_bytes > 0 ? (__u64)kernel_bytes / sizeof(__u64) : 0;
  stack->native_count = 0;
  record->key.thread_key = thread->key;
  record->key.uid = OwnerOf(task);
  record->key.stack = 0;
  record->ns = ns;
  record->exec_id = task->self_exec_id;
  OWN(MixKernelFrames)();

  const struct pt_regs* regs = UserRegisters(task);
  int status = kWalkOn;
  if (!task->mm || ClassOfSyscall(task, SyscallNumber(regs)) == kSyscallExec) {
    status = kWalkRoot;  // between programs, or past the end of one: the kernel is all there is
  } else if (RunsCompatCode(regs)) {
    status = kWalkBroken;
  } else {
    StartWalk(&record->walk, regs);
    if (!settings.unwind_in_kernel) status = kWalkMiss;
    for (int i = 0; i <= kMaxNativeFrames && status == kWalkOn; ++i) status = OWN(AddNativeFrame)();
  }
  if (status == kWalkMiss && OWN(Ship)()) return;

  stack->status = status == kWalkRoot ? kWalkRoot : kWalkBroken;
  Mix(stack, stack->status);
  if (Announce(stack)) record->key.stack = stack->hash;
  AddTime(&record->key, ns);
}
