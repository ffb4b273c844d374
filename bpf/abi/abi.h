// What the ABI headers share. They compile as C for the kernel and as C++ for the daemon.
#pragma once

#include <linux/types.h>

#ifdef __cplusplus
#define ABI_BEGIN namespace spind::abi {
#define ABI_END }
#define ABI_SIZE(type, size) static_assert(sizeof(struct type) == (size))
#else
#define ABI_BEGIN
#define ABI_END
#define ABI_SIZE(type, size) _Static_assert(sizeof(struct type) == (size), #type)
#endif

ABI_BEGIN

enum EventType {
  kEventFork = 1,
  kEventExec,
  kEventExit,
  kEventStack,
  kEventUnfinishedStack,
  kEventOverBudget,
  kEventCode,
  kEventSample,
  kEventDebugged,
  kEventLeaf,
  kEventCodeShrank,
  kEventRetries,
  kEventTimerOverBudget,
};

// Starts every record in the ring buffer. Times are CLOCK_MONOTONIC nanoseconds throughout.
struct EventHeader {
  __u64 time;
  __u32 type;
  __u32 unused;
};
ABI_SIZE(EventHeader, 16);

// The kinds of record that the kernel side counts when it has to drop one.
enum Loss {
  kLossThread,
  kLossEvent,
  kLossSample,
  kLossCall,
  kLossKinds,
};

enum { kSyscalls = 512, kMaxCpus = 2048, kCpuMaskWords = kMaxCpus / 64 };

// Fixed before the programs load, so the verifier removes what is switched off.
struct Settings {
  __u64 base_period;  // of the sampler on every CPU
  __u64 recording_period;
  __u64 ring_bytes;
  // The size of a ThreadReading with only as many words of CPU mask as this node needs.
  __u64 reading_bytes;
  __u32 scope_pid;  // 0 traces the daemon's whole PID namespace
  __u8 unwind_in_kernel;
  __u8 read_user_stacks;
  __u16 wait_stacks;
  // What the kernel has. bpf/fallbacks.h says what is done without each.
  __u16 task_pointers;
  __u16 task_storage;
  __u32 cookies;
  __u8 syscall_class[2][kSyscalls];  // SyscallClass, for native and for 32-bit programs
  __u8 syscall_target[kSyscalls];    // SyscallTarget, for native programs
};
ABI_SIZE(Settings, 48 + 3 * kSyscalls);

// Changed by the daemon while the programs run.
struct Control {
  __u64 stack_salt;   // a new value makes the kernel announce every stack again
  __u32 sums_side;    // which of each pair of sum maps is being filled
  __u32 adopt;        // whether the next reading starts to track threads that are not tracked yet
  __u64 recorded_at;  // when `recorded_processes` was written; it omits younger processes
  __u64
      quiet_until;  // the daemon will read the ring after this, so forks and exits need not wake it
  __u64 fast_cpus[kCpuMaskWords];  // the CPUs on which the second, faster sampler runs
};
ABI_SIZE(Control, 32 + 8 * kCpuMaskWords);

ABI_END
