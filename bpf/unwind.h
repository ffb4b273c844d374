// One step of a native stack walk. The kernel and the daemon both compile this source.
#pragma once

#include "bpf/abi/stack.h"

// The includer says how a word of the thread's stack is read.
#ifdef __cplusplus
#define UNWIND_FUNCTION      \
  template <typename Memory> \
  inline
#define UNWIND_MEMORY const Memory&
#define UNWIND_READ(memory, address, to) (memory).Read(address, to)
#else
#define UNWIND_FUNCTION INLINE
#define UNWIND_MEMORY struct task_struct*
#define UNWIND_READ(memory, address, to) ReadUser(memory, to, sizeof(__u64), address)
#endif

ABI_BEGIN

enum { kKnownInCaller = 1 << kRegisterSp | 1 << kRegisterFp | 1 << kRegisterBx };

UNWIND_FUNCTION enum WalkStatus LeaveSignalFrame(struct Walk* walk, UNWIND_MEMORY memory) {
  const __u64 sp = walk->registers[kRegisterSp];
  if (!UNWIND_READ(memory, sp + kSignalFp, &walk->registers[kRegisterFp]) ||
      !UNWIND_READ(memory, sp + kSignalBx, &walk->registers[kRegisterBx]) ||
      !UNWIND_READ(memory, sp + kSignalSp, &walk->registers[kRegisterSp]) ||
      !UNWIND_READ(memory, sp + kSignalPc, &walk->pc)) {
    return kWalkBroken;
  }
  walk->known = kKnownInCaller;
  walk->interrupted = 1;
  return kWalkOn;
}

// Moves `walk` from a frame to its caller's.
UNWIND_FUNCTION enum WalkStatus StepOut(struct Walk* walk, const struct Rule* rule,
                                        UNWIND_MEMORY memory) {
  if (rule->kind == kRuleRoot) return kWalkRoot;
  if (rule->kind == kRuleSignal) return LeaveSignalFrame(walk, memory);

  const __u64 sp = walk->registers[kRegisterSp];
  const __u64 from = rule->base_register;
  if (!(walk->known >> from & 1)) return kWalkBroken;
  __u64 base = walk->registers[from] + (__u64)(__s64)rule->offset;
  // A realigned frame keeps its registers relative to the frame pointer, not to its base.
  __u64 saved_from = base;
  if (rule->kind == kRulePlt && (walk->pc & kPltEntryMask) >= kPltPushed) base += sizeof(__u64);
  if (rule->kind == kRuleLoad) {
    saved_from = walk->registers[kRegisterFp] + sizeof(__u64);
    if (!UNWIND_READ(memory, base, &base)) return kWalkBroken;
  }

  if (rule->kind == kRuleReturnInRegister) {
    if (!walk->interrupted) return kWalkBroken;
    walk->pc = walk->registers[rule->return_register];
  } else if (base <= sp || !UNWIND_READ(memory, base - sizeof(__u64), &walk->pc)) {
    return kWalkBroken;
  }

  const __s64 fp = rule->saved[kSavedFp];
  const __s64 bx = rule->saved[kSavedBx];
  if (fp && !UNWIND_READ(memory, saved_from + (__u64)fp, &walk->registers[kRegisterFp])) {
    return kWalkBroken;
  }
  if (bx && !UNWIND_READ(memory, saved_from + (__u64)bx, &walk->registers[kRegisterBx])) {
    return kWalkBroken;
  }
  walk->registers[kRegisterSp] = base;
  walk->known = kKnownInCaller;
  walk->interrupted = 0;
  if (base == walk->call_sp && walk->pc == walk->call_return) walk->in_call = 1;
  return walk->pc ? kWalkOn : kWalkBroken;
}

ABI_END
