// Threads and their ledgers.
#pragma once

#include "bpf/abi/abi.h"

ABI_BEGIN

// A thread is in exactly one bucket at any moment. Samples later split kOnCpu into work and spin.
enum Bucket {
  kOnCpu,
  kRunqueue,
  kBlockedLock,
  kBlockedSleep,
  kBlockedIo,
  kBlockedPipe,
  kBlockedChild,
  kBlockedFault,
  kBlockedStopped,
  kBlockedOther,
  kBuckets,
  kExited = kBuckets,
};

// What it means to fall asleep inside a system call.
enum SyscallClass {
  kSyscallOther,
  kSyscallLock,
  kSyscallSleep,
  kSyscallChild,
  kSyscallFile,
  kSyscallStream,   // a pipe, socket or terminal; an uninterruptible sleep counts as disk I/O
  kSyscallSelect,   // a sleep if the first argument, the number of descriptors, is 0
  kSyscallPoll,     // the same, by the second argument
  kSyscallMemory,   // waits for the address space's lock
  kSyscallRestart,  // resumes the wait that a stop interrupted
  kSyscallExec,
};

// Totals since the thread began. Most are those that the kernel keeps for getrusage.
enum Counter {
  kRuntime,  // the scheduler's own count, in nanoseconds
  kUserTicks,
  kSystemTicks,
  kMinorFaults,
  kMajorFaults,
  kVoluntarySwitches,
  kInvoluntarySwitches,
  kMigrations,
  kBytesRead,
  kBytesWritten,
  kEmulatedTraps,  // hits of our probes
  kSingleSteppedTraps,
  kTracingNs,  // in our programs for probes and stacks. The daemon adds the cost of the traps
  // The next two describe the process and the cgroup, as this thread saw them. They must not be
  // summed over threads.
  kGrownPages,  // rises of the resident set from one sample to the next
  kThrottledPeriods,
  kCounters,
};

enum { kCommBytes = 16, kCommandBytes = 512, kMaxRecordedProcesses = 16384 };

// One thread's running totals. A key combines an id with a start time, so keys stay unique when the
// kernel reuses an id.
struct ThreadReading {
  __u64 thread_key;
  __u64 process_key;
  __u64 parent_key;     // the parent process
  __u64 tracked_since;  // the thread's birth, or the moment the daemon adopted it
  __u64 time;
  __u64 bucket_since;
  __u64 blocked_since;  // it can be before the daemon adopted the thread
  __u64 wait_id;        // of the thread's open wait; 0 if there is none
  __u64 open_wait_ns;   // the part of that wait that no earlier reading has reported
  __u64 ns[kBuckets];   // up to bucket_since
  __u64 stolen_ns;      // the part of kOnCpu in which a hypervisor had taken the CPU away
  __u64 counters[kCounters];
  // The scheduler's count of the thread's CPU time since the ledger last saw it leave a CPU.
  __u64 ran_ns;
  __u64 peak_pages;          // of the process's resident set
  __u64 memory_limit_pages;  // 0 if there is none, or the thread has read nothing from storage
  // Changes when the thread moves to other cgroups. It is a kernel address, so never give it out.
  __u64 cgroups;
  __u32 quota_millicpus;  // the tightest quota among its cgroups; 0 if there is none
  __u32 last_cpu;
  __u32 wait_status;
  __u32 creator_tid;
  __u32 pgid;
  __u32 debugged;  // it is under ptrace
  __u32 tid;       // ids are those of the daemon's PID namespace
  __u32 pid;
  __u32 ppid;
  __u32 uid;  // of the owner: root for a process that runs with borrowed privileges
  __u32 gid;
  __u16 bucket;
  __u16 adopted;  // the thread was born before we began to track it
  // The kernel does not promise to run our program at every switch. If the ledger has the thread in
  // the wrong bucket, `misplaced` is set and `found_in` is the right bucket.
  __u8 misplaced;
  __u8 frozen;  // the cgroup v1 freezer stops a sleeping thread without a switch
  __u16 found_in;
  __u32 own_tid;  // in the thread's own PID namespace
  char comm[kCommBytes];
  __u64 cpu_mask[kCpuMaskWords];  // must be last: see Settings.reading_bytes
};
ABI_SIZE(ThreadReading, 384 + 8 * kCpuMaskWords);

// kEventFork, kEventExec, kEventExit and kEventDebugged. Only an exec carries a command line.
struct ThreadEvent {
  struct EventHeader header;
  struct ThreadReading thread;
};
ABI_SIZE(ThreadEvent, 16 + sizeof(struct ThreadReading));

// A process has less executable memory than it had. A thread reports this at most once in
// kShrinkQuietNs.
enum { kShrinkQuietNs = 50000000 };
struct CodeShrankEvent {
  struct EventHeader header;
  __u64 process_key;
  __u64 tid;
};
ABI_SIZE(CodeShrankEvent, 32);

struct ExecEvent {
  struct ThreadEvent event;
  __u64 command_bytes;
  char command[kCommandBytes];
};
ABI_SIZE(ExecEvent, sizeof(struct ThreadEvent) + 8 + kCommandBytes);

ABI_END
