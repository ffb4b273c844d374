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

// The registers that the thread had in user mode when it last entered the kernel.
INLINE struct pt_regs* UserRegisters(struct task_struct* task) {
  return (struct pt_regs*)bpf_task_pt_regs(task);
}

// Negative if an interrupt or an exception brought the thread into the kernel.
INLINE int SyscallNumber(const struct pt_regs* regs) { return (int)regs->orig_ax; }

INLINE bool InCompatSyscall(struct task_struct* task) {
  return ((struct task_struct___x86*)task)->thread_info.status & kCompatSyscall;
}

INLINE bool RunsCompatCode(const struct pt_regs* regs) {
  return (regs->cs & 0xffff) == kCompatCodeSegment;
}

INLINE __u64 FirstSyscallArgument(const struct pt_regs* regs, bool compat) {
  __u64 native = regs->di, narrow = regs->bx;
  barrier_var(native);
  barrier_var(narrow);
  return compat ? narrow : native;
}

INLINE __u64 SecondSyscallArgument(const struct pt_regs* regs, bool compat) {
  __u64 native = regs->si, narrow = regs->cx;
  barrier_var(native);
  barrier_var(narrow);
  return compat ? narrow : native;
}

// These are only for native programs.
INLINE __u64 ThirdSyscallArgument(const struct pt_regs* regs) { return regs->dx; }
INLINE __u64 FourthSyscallArgument(const struct pt_regs* regs) { return regs->r10; }

// Whether we are running in an interrupt, where the current task is only a bystander. `local` must
// point into the caller's stack. An interrupt from user mode leaves no system call number, and any
// other interrupt runs on a stack of its own.
INLINE bool IsInterrupted(struct task_struct* task, const void* local) {
  const struct pt_regs* regs = UserRegisters(task);
  const void* bottom = task->stack;
  return SyscallNumber(regs) < 0 || local > (const void*)regs || local < bottom;
}

// pthread_self(). A thread's control block sits at the top of its stack.
INLINE __u64 ThreadPointer(struct task_struct* task) {
  return ((struct task_struct___x86*)task)->thread.fsbase;
}

INLINE __u64 ProgramCounter(const struct pt_regs* regs) { return regs->ip; }
INLINE __u64 StackPointer(const struct pt_regs* regs) { return regs->sp; }

INLINE void StartWalk(struct Walk* walk, const struct pt_regs* regs) {
  __u64* to = walk->registers;
  to[0] = regs->ax, to[1] = regs->dx, to[2] = regs->cx, to[3] = regs->bx;
  to[4] = regs->si, to[5] = regs->di, to[6] = regs->bp, to[7] = regs->sp;
  to[8] = regs->r8, to[9] = regs->r9, to[10] = regs->r10, to[11] = regs->r11;
  to[12] = regs->r12, to[13] = regs->r13, to[14] = regs->r14, to[15] = regs->r15;
  walk->pc = regs->ip;
  walk->known = (1 << kRegisters) - 1;
  walk->interrupted = 1;
}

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
