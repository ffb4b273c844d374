// The few kernel types that the programs read, and how they differ between kernels.
// Only names and types matter here: libbpf finds the offsets in the running kernel's BTF.
#pragma once

#include "bpf/fallbacks.h"

#define RELOCATED __attribute__((preserve_access_index))

enum {
  kFlagBeforeExec = 0x40,
  kFlagFrozen = 0x10000,  // before Linux 6.1. Later kernels give this bit to no user thread
  kFlagKernelThread = 0x00200000,
};

// Test these as bits: kernels add flags to a state.
enum {
  kTaskUninterruptible = 0x2,
  kTaskStopped = 0x4,
  kTaskTraced = 0x8,
  kTaskDead = 0x80,
  kTaskFrozen = 0x8000,
};

struct pid_namespace;

struct upid {
  int nr;
  struct pid_namespace* ns;
} RELOCATED;

struct pid {
  unsigned int level;
  struct upid numbers[1];
} RELOCATED;

typedef struct {
  __u32 val;
} kuid_t, kgid_t;

struct cred {
  kuid_t uid;
  kgid_t gid;
  kuid_t suid;
  kuid_t euid;
} RELOCATED;

struct percpu_counter {
  __s64 count;
} RELOCATED;

enum { kFilePages = 0, kAnonymousPages = 1, kSharedPages = 3, kPageKinds };

struct mm_struct {
  unsigned long hiwater_rss;
  unsigned long exec_vm;
  struct percpu_counter rss_stat[kPageKinds];
  unsigned long start_stack;
  unsigned long arg_start;
  unsigned long arg_end;
} RELOCATED;

typedef struct cpumask {
  unsigned long bits[1];
} cpumask_t;

struct rq {
  __u64 clock_task;
  __u64 prev_steal_time_rq;
} RELOCATED;

struct cfs_rq {
  struct rq* rq;
} RELOCATED;

struct sched_entity {
  struct cfs_rq* cfs_rq;
  __u64 exec_start;
  __u64 sum_exec_runtime;
  __u64 nr_migrations;
} RELOCATED;

enum { kProcessGroupId = 2, kKindsOfId = 4 };

typedef struct {
  int counter;
} atomic_t;

struct signal_struct {
  atomic_t live;
  struct pid* pids[kKindsOfId];
  unsigned long maxrss;
} RELOCATED;

struct task_io_accounting {
  __u64 read_bytes;
  __u64 write_bytes;
} RELOCATED;

struct cfs_bandwidth {
  __s64 period;
  __u64 quota;
  int nr_throttled;
} RELOCATED;

struct task_group {
  struct task_group* parent;
  struct cfs_bandwidth cfs_bandwidth;
} RELOCATED;

struct page_counter {
  unsigned long high;
  unsigned long max;
  struct page_counter* parent;
} RELOCATED;

struct mem_cgroup {
  struct page_counter memory;
} RELOCATED;

enum cgroup_subsys_id { memory_cgrp_id };

struct css_set {
  void* subsys[1];
} RELOCATED;

struct files_struct;

struct task_struct {
  struct sched_entity se;
  unsigned int __state;
  void* stack;
  unsigned int flags;
  unsigned int ptrace;
  int on_cpu;
  cpumask_t cpus_mask;
  struct mm_struct* mm;
  struct signal_struct* signal;
  struct task_group* sched_task_group;
  struct css_set* cgroups;
  struct files_struct* files;
  struct task_io_accounting ioac;
  int wake_cpu;
  int exit_state;
  int exit_code;
  unsigned in_iowait : 1;
  unsigned frozen : 1;
  int pid;
  int tgid;
  struct task_struct* real_parent;
  struct task_struct* group_leader;
  struct pid* thread_pid;
  __u64 utime;
  __u64 stime;
  unsigned long nvcsw;
  unsigned long nivcsw;
  __u64 start_time;
  unsigned long min_flt;
  unsigned long maj_flt;
  const struct cred* real_cred;
  char comm[16];
  __u64 self_exec_id;
} RELOCATED;

// `state` became `__state` in 5.14, and in backports of any age.
struct task_struct___before_rename {
  long state;
} RELOCATED;

INLINE __u32 TaskState(struct task_struct* task) {
  if (bpf_core_field_exists(task->__state)) return OF(task, __state);
  return OF((struct task_struct___before_rename*)task, state);
}

// The cgroup v2 freezer sets a bit of its own. The v1 freezer sets a state, or a flag in older
// kernels.
INLINE bool IsFrozen(struct task_struct* task, __u32 state) {
  return state & kTaskFrozen || OF(task, flags) & kFlagFrozen || BITS_OF(task, frozen);
}

// How many times the thread has left a CPU. The count stays the same from the start of a wait until
// the end of the run that follows, so it tells one wait from the next.
INLINE __u64 Departures(struct task_struct* task) { return OF(task, nvcsw) + OF(task, nivcsw); }

INLINE __u64 RunningTime(struct task_struct* task) { return OF(task, se.sum_exec_runtime); }

INLINE struct rq* RunQueueOf(struct task_struct* task) {
  struct cfs_rq* queue = OF(task, se.cfs_rq);
  return OF(queue, rq);
}

// All the time that a hypervisor has stolen from the task's CPU, as far as the scheduler has
// noticed.
INLINE __u64 StolenFromCpu(struct task_struct* task) {
  if (!bpf_core_field_exists(task->se.cfs_rq->rq->prev_steal_time_rq) ||
      !bpf_core_field_exists(task->se.cfs_rq))
    return 0;
  return OF(RunQueueOf(task), prev_steal_time_rq);
}

// At least this long has passed since a sleeping task last ran. The clock of an idle CPU lags.
INLINE __u64 AsleepFor(struct task_struct* task, __u64 now) {
  if (!bpf_core_field_exists(task->se.cfs_rq)) return 0;
  const __u64 ran_at = OF(task, se.exec_start);
  const __u64 asleep = OF(RunQueueOf(task), clock_task) - ran_at;
  return ran_at && asleep < now - OF(task, start_time) ? asleep : 0;
}

// `on_cpu` is an int in some kernels and a byte in others. This macro reads a field of any size.
INLINE bool IsOnCpu(struct task_struct* task) {
  return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

// The counts of resident pages were plain numbers until 6.2.
typedef struct {
  long counter;
} atomic_long_t;

struct mm_rss_stat {
  atomic_long_t count[kPageKinds];
} RELOCATED;

struct mm_struct___plain_counts {
  struct mm_rss_stat rss_stat;
} RELOCATED;

#define PAGES_OF_KIND(mm, kind)                                                              \
  (bpf_core_type_exists(struct mm_rss_stat)                                                  \
       ? BPF_CORE_READ((struct mm_struct___plain_counts*)(mm), rss_stat.count[kind].counter) \
       : BPF_CORE_READ(mm, rss_stat[kind].count))

INLINE __u64 ResidentPages(struct mm_struct* mm) {
  __s64 pages = PAGES_OF_KIND(mm, kFilePages) + PAGES_OF_KIND(mm, kAnonymousPages) +
                PAGES_OF_KIND(mm, kSharedPages);
  return pages > 0 ? pages : 0;
}

struct seq_file;

struct bpf_iter_meta {
  struct seq_file* seq;
} RELOCATED;

struct bpf_iter__task {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
} RELOCATED;
