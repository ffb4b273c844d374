// Walks a thread's native frames, using the unwind rules that the daemon has supplied.
#pragma once

#include "bpf/unwind.h"
#include "bpf/walker.h"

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
  if (!page) return 0;
  const __u32 first = page->first;
  __u32 number = first / kRulesPerArena;
  const struct RuleArena* arena = bpf_map_lookup_elem(&rules, &number);
  if (!arena) return 0;
  __u64 index = first % kRulesPerArena;
  const __u64 end = index + page->count;
#pragma unroll
  for (__u64 step = kRulePageBytes / 2; step > 0; step /= 2) {
    __u64 probe = index + step;
    barrier_var(probe);
    __u64 start = arena->rules[probe % kRulesPerArena].start;
    index += step * (AtMost(probe + 1, end) & AtMost(start, offset % kRulePageBytes));
  }
  barrier_var(index);
  return &arena->rules[index % kRulesPerArena];
}

INLINE int AddNativeFrame(struct Capture* capture, struct task_struct* task) {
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
  barrier_var(count);
  if (count >= kMaxNativeFrames) return kWalkBroken;
  struct NativeFrame* frame = &stack->native[count];
  *frame = (struct NativeFrame){mapping->module, offset, is_return, walk->registers[kRegisterSp]};
  stack->native_count = count + 1;
  Mix(capture, *(__u64*)frame);
  return StepOut(walk, rule, task);
}
DEFINE_STEP(AddNativeFrame)

enum { kMaxStackBytes = 64 << 20 };

// Copies the stack block by block, because the pages of a large local array may never have been
// touched. Such pages fail to read, and are sent as zeros.
INLINE int ShipAs(struct Capture* capture, struct task_struct* task, const __u64 room) {
  struct UnfinishedStackEvent* event = Reserve(sizeof(*event) + room);
  if (!event) return kWalkBroken;
  bpf_probe_read_kernel(event, sizeof(*event), &capture->record);
  event->stack.header.type = kEventUnfinishedStack;
  for (__u64 at = 0; at < room && at < capture->record.memory_bytes; at += kBlockBytes) {
    ReadUser(task, (char*)(event + 1) + at, kBlockBytes, capture->record.memory_address + at);
  }
  if (IsStillThere(capture, task)) {
    Submit(event, sizeof(*event) + room, BPF_RB_FORCE_WAKEUP);
  } else {
    Discard(event);
  }
  return kWalkMiss;
}

// Hands the walk to the daemon, with the part of the stack that is left.
INLINE int Ship(struct Capture* capture, struct task_struct* task) {
  if (!RingHasRoom()) return kWalkBroken;
  __u64 sp = capture->record.walk.registers[kRegisterSp];
  __u64 start = (sp - kRedZoneBytes) & ~(__u64)(kBlockBytes - 1);
  __u64 bytes = BPF_CORE_READ(task, mm, start_stack) - start;
  if (bytes > kMaxStackBytes) bytes = ThreadPointer(task) - start;
  if (bytes > kMaxShippedBytes) bytes = kMaxShippedBytes;
  bytes = (bytes + kBlockBytes - 1) & ~(__u64)(kBlockBytes - 1);
  if (!settings.read_user_stacks) bytes = 0;
  capture->record.memory_address = start;
  capture->record.memory_bytes = bytes;
  if (bytes <= kMaxShippedBytes / 16) return ShipAs(capture, task, kMaxShippedBytes / 16);
  if (bytes <= kMaxShippedBytes / 4) return ShipAs(capture, task, kMaxShippedBytes / 4);
  return ShipAs(capture, task, kMaxShippedBytes);
}
DEFINE_STEP(Ship)
