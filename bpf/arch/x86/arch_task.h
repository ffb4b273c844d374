// Everything that the kernel side knows about x86-64.
#pragma once

#include "bpf/abi/stack.h"
#include "bpf/kernel.h"

// The layout is the ptrace ABI, so it needs no relocation.
struct pt_regs {
  __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
  __u64 orig_ax, ip, cs, flags, sp, ss;
};

struct thread_struct {
  unsigned long fsbase;
} RELOCATED;

struct thread_info {
  __u32 status;
} RELOCATED;

struct task_struct___x86 {
  struct thread_info thread_info;
  struct thread_struct thread;
} RELOCATED;

enum { kCompatSyscall = 0x2, kCompatCodeSegment = 0x23 };

// x86 keeps loads in order, and stores too. So only the compiler has to be held back.
INLINE void OrderLoads(void) { barrier(); }
INLINE void OrderStores(void) { barrier(); }

// Where a task's user registers are, from the bottom of its kernel stack.
SHARED __u64 user_registers_at;

// A register of those that UserRegisters returns.
#define REGISTER(regs, name)                                       \
  ({                                                               \
    __u64 value_;                                                  \
    if (HAS_TASK_POINTERS) {                                       \
      value_ = (regs)->name;                                       \
    } else {                                                       \
      __u64 copy_;                                                 \
      bpf_probe_read_kernel(&copy_, sizeof(copy_), &(regs)->name); \
      value_ = copy_;                                              \
    }                                                              \
    value_;                                                        \
  })

// The size of a stack, and the gap at its top, depend on how the kernel was built. We look for the
// segments of the daemon's own system call.
INLINE void FindUserRegisters(void) {
  enum { kUserCode = 0x33, kUserData = 0x2b };
  const void* bottom = BPF_CORE_READ((struct task_struct*)bpf_get_current_task(), stack);
#pragma unroll
  for (__u64 i = 0; i < 4; ++i) {
    const __u64 at = (16384 << i / 2) - 16 * (i % 2) - sizeof(struct pt_regs);
    __u64 last[4] = {};  // cs, flags, sp and ss
    bpf_probe_read_kernel(last, sizeof(last), bottom + at + __builtin_offsetof(struct pt_regs, cs));
    if (!user_registers_at && (__u16)last[0] == kUserCode && (__u16)last[3] == kUserData)
      user_registers_at = at;
  }
}

// The registers that the thread had in user mode when it last entered the kernel.
INLINE struct pt_regs* UserRegisters(struct task_struct* task) {
  return HAS_TASK_POINTERS ? (void*)bpf_task_pt_regs(task)
                           : BPF_CORE_READ(task, stack) + user_registers_at;
}

// Negative if an interrupt or an exception brought the thread into the kernel.
INLINE int SyscallNumber(const struct pt_regs* regs) { return (int)REGISTER(regs, orig_ax); }

INLINE bool InCompatSyscall(struct task_struct* task) {
  return OF((struct task_struct___x86*)task, thread_info.status) & kCompatSyscall;
}

INLINE bool RunsCompatCode(const struct pt_regs* regs) {
  return (REGISTER(regs, cs) & 0xffff) == kCompatCodeSegment;
}

INLINE __u64 FirstSyscallArgument(const struct pt_regs* regs, bool compat) {
  __u64 native = REGISTER(regs, di), narrow = REGISTER(regs, bx);
  barrier_var(native);
  barrier_var(narrow);
  return compat ? narrow : native;
}

INLINE __u64 SecondSyscallArgument(const struct pt_regs* regs, bool compat) {
  __u64 native = REGISTER(regs, si), narrow = REGISTER(regs, cx);
  barrier_var(native);
  barrier_var(narrow);
  return compat ? narrow : native;
}

// These are only for native programs.
INLINE __u64 ThirdSyscallArgument(const struct pt_regs* regs) { return REGISTER(regs, dx); }
INLINE __u64 FourthSyscallArgument(const struct pt_regs* regs) { return REGISTER(regs, r10); }

// Whether we are running in an interrupt, where the current task is only a bystander. `local` must
// point into the caller's stack. An interrupt from user mode leaves no system call number, and any
// other interrupt runs on a stack of its own.
INLINE bool IsInterrupted(struct task_struct* task, const void* local) {
  const struct pt_regs* regs = UserRegisters(task);
  const void* bottom = OF(task, stack);
  return SyscallNumber(regs) < 0 || local > (const void*)regs || local < bottom;
}

// pthread_self(). A thread's control block sits at the top of its stack.
INLINE __u64 ThreadPointer(struct task_struct* task) {
  return OF((struct task_struct___x86*)task, thread.fsbase);
}

INLINE __u64 ProgramCounter(const struct pt_regs* regs) { return REGISTER(regs, ip); }
INLINE __u64 StackPointer(const struct pt_regs* regs) { return REGISTER(regs, sp); }

INLINE void StartWalk(struct Walk* walk, const struct pt_regs* regs) {
  __u64* to = walk->registers;
  to[0] = REGISTER(regs, ax), to[1] = REGISTER(regs, dx), to[2] = REGISTER(regs, cx),
  to[3] = REGISTER(regs, bx);
  to[4] = REGISTER(regs, si), to[5] = REGISTER(regs, di), to[6] = REGISTER(regs, bp),
  to[7] = REGISTER(regs, sp);
  to[8] = REGISTER(regs, r8), to[9] = REGISTER(regs, r9), to[10] = REGISTER(regs, r10),
  to[11] = REGISTER(regs, r11);
  to[12] = REGISTER(regs, r12), to[13] = REGISTER(regs, r13), to[14] = REGISTER(regs, r14),
  to[15] = REGISTER(regs, r15);
  walk->pc = REGISTER(regs, ip);
  walk->known = (1 << kRegisters) - 1;
  walk->interrupted = 1;
}

// These take the registers that a probe is given.
INLINE __u64 ProbedAddress(const struct pt_regs* regs) { return regs->ip; }
INLINE __u64 StackAtProbe(const struct pt_regs* regs) { return regs->sp; }

// A function's return address and first eight integer arguments, read at its first instruction.
struct Entry {
  __u64 return_address;
  __u64 arguments[8];
};

INLINE void ReadEntry(struct Entry* entry, const struct pt_regs* regs) {
  __u64 stack[3] = {};
  bpf_probe_read_user(stack, sizeof(stack), (void*)regs->sp);
  __u64* to = entry->arguments;
  to[0] = regs->di, to[1] = regs->si, to[2] = regs->dx, to[3] = regs->cx;
  to[4] = regs->r8, to[5] = regs->r9, to[6] = stack[1], to[7] = stack[2];
  entry->return_address = stack[0];
}

// Reads the low halves of the callee-saved registers, and then the top of the caller's stack. Call
// it at a function's first instruction.
INLINE void ReadCallerWords(__u32* to, const struct pt_regs* regs) {
  enum { kInRegisters = 6 };
  to[0] = regs->bx, to[1] = regs->bp, to[2] = regs->r12;
  to[3] = regs->r13, to[4] = regs->r14, to[5] = regs->r15;
  bpf_probe_read_user(to + kInRegisters, (kWatchedWords - kInRegisters) * sizeof(*to),
                      (void*)(regs->sp + sizeof(__u64)));
}
