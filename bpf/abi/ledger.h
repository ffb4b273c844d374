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
  kSyscallStream,   // a pipe, socket or terminal, unless the sleep is the kind that disks cause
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
  // These two are the process's and the cgroup's, as this thread saw them, so they do not add up.
  kGrownPages,  // rises of the resident set from one sample to the next
  kThrottledPeriods,
  kCounters,
};

enum { kCommBytes = 16, kCommandBytes = 512, kMaxRecordedProcesses = 16384 };

// A key mixes an id with a start time, so it is not reused when the id is.
struct ThreadReading {
  __u64 thread_key;
  __u64 process_key;
  __u64 parent_key;     // the parent process
  __u64 tracked_since;  // the thread's birth, or the moment the daemon adopted it
  __u64 time;
  __u64 bucket_since;
  __u64 wait_id;       // of a wait in progress, which is charged for
  __u64 open_wait_ns;  // this much more
  __u64 ns[kBuckets];  // up to bucket_since
  __u64 counters[kCounters];
  __u64
      ran_ns;  // the scheduler's count of its time on a CPU, since the ledger last saw it leave one
  __u64 peak_pages;  // of the process's resident set
  __u64 cgroups;     // changes when it moves to other cgroups. A kernel address: never give it out
  __u32 quota_millicpus;  // the tightest among its cgroups; 0 if there is none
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
  __u16 adopted;  // it was born before it was tracked
  // The kernel does not promise to run a program at every switch. If the thread is not where its
  // ledger has it, `misplaced` is set, and `found_in` is the bucket that it is really in.
  __u8 misplaced;
  __u8 frozen;  // the version 1 freezer stops a sleeping thread without a switch
  __u16 found_in;
  __u32 unused;
  char comm[kCommBytes];
  __u64 cpu_mask[kCpuMaskWords];  // must be last: see Settings.reading_bytes
};
ABI_SIZE(ThreadReading, 336 + 8 * kCpuMaskWords);

// kEventFork, kEventExec, kEventExit and kEventDebugged. Only an exec carries a command line.
struct ThreadEvent {
  struct EventHeader header;
  struct ThreadReading thread;
};
ABI_SIZE(ThreadEvent, 16 + sizeof(struct ThreadReading));

struct ExecEvent {
  struct ThreadEvent event;
  __u64 command_bytes;
  char command[kCommandBytes];
};
ABI_SIZE(ExecEvent, sizeof(struct ThreadEvent) + 8 + kCommandBytes);

ABI_END
