// What a thread has used, and what it is allowed, from the kernel's own accounts.
#pragma once

#include "bpf/state.h"

// Both versions of cgroups keep their quotas in the scheduler's task groups.
INLINE void ReadQuota(struct ThreadReading* reading, struct task_struct* task) {
  enum { kMaxDepth = 10 };
  reading->quota_millicpus = reading->counters[kThrottledPeriods] = 0;
  struct task_group* group = 0;
  if (!bpf_core_field_exists(group->cfs_bandwidth.quota)) return;
  group = BPF_CORE_READ(task, sched_task_group);
  for (int depth = 0; group && depth < kMaxDepth; ++depth) {
    __s64 quota = BPF_CORE_READ(group, cfs_bandwidth.quota);
    __u64 period = BPF_CORE_READ(group, cfs_bandwidth.period);
    __u32 millicpus = quota > 0 ? (__u64)quota * 1000 / period : 0;
    // A quota of 0 means none. Subtracting one wraps it round to the largest value.
    if (millicpus - 1 < reading->quota_millicpus - 1) {
      reading->quota_millicpus = millicpus;
      reading->counters[kThrottledPeriods] = BPF_CORE_READ(group, cfs_bandwidth.nr_throttled);
    }
    group = BPF_CORE_READ(group, parent);
  }
}

// The tightest memory limit among the thread's cgroups, or 0. The kernel writes "no limit" as a
// huge one, and under cgroup v1 it can leave `high` at 0.
INLINE __u64 MemoryLimitPages(struct task_struct* task) {
  enum { kMaxDepth = 10, kNoLimitShift = 40 };
  struct mem_cgroup* group = 0;
  if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id)) return 0;
  struct css_set* groups = BPF_CORE_READ(task, cgroups);
  bpf_probe_read_kernel(
      &group, sizeof(group),
      (char*)groups + bpf_core_field_offset(groups->subsys) +
          sizeof(group) * bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id));
  __u64 least = ~0ULL;
  struct page_counter* counter = group ? (void*)group + bpf_core_field_offset(group->memory) : 0;
  for (int depth = 0; counter && depth < kMaxDepth; ++depth) {
    const __u64 max = BPF_CORE_READ(counter, max);
    const __u64 high = BPF_CORE_READ(counter, high);
    const __u64 limit = high - 1 < max ? high : max;
    if (limit < least) least = limit;
    counter = BPF_CORE_READ(counter, parent);
  }
  return least >> kNoLimitShift ? 0 : least;
}

// The kernel raises `hiwater_rss` only when the resident set shrinks, and moves it to `maxrss` at
// exec and exit. So the peak is the largest of those two and the present size.
INLINE __u64 PeakPages(struct task_struct* task) {
  struct mm_struct* mm = BPF_CORE_READ(task, mm);
  __u64 peak = BPF_CORE_READ(task, signal, maxrss);
  __u64 mark = BPF_CORE_READ(mm, hiwater_rss);
  __u64 now = ResidentPages(mm);
  if (mark > peak) peak = mark;
  return now > peak ? now : peak;
}

// The time that a hypervisor has stolen from the thread's present turn on a CPU. The scheduler may
// notice only now what was stolen before the turn began. So we count no more than the part of the
// turn that is missing from the thread's running time.
INLINE __u64 StolenFromTurn(struct task_struct* task, const struct Thread* thread, __u64 now) {
  const __s64 stolen = StolenFromCpu(task) - thread->stolen_at_arrival;
  if (stolen <= 0) return 0;
  const __s64 missing = now - thread->since - (RunningTime(task) - thread->runtime);
  return missing < 0 ? 0 : missing < stolen ? missing : stolen;
}

// The rest of `reading` must be filled in already.
INLINE void ReadUsage(struct ThreadReading* reading, struct task_struct* task,
                      const struct Thread* thread) {
  reading->stolen_ns = thread->stolen;
  OrderLoads();
  if (thread->bucket == kOnCpu && IsOnCpu(task))
    reading->stolen_ns += StolenFromTurn(task, thread, reading->time);
  reading->counters[kRuntime] = RunningTime(task);
  reading->counters[kUserTicks] = OF(task, utime);
  reading->counters[kSystemTicks] = OF(task, stime);
  reading->counters[kMinorFaults] = OF(task, min_flt);
  reading->counters[kMajorFaults] = OF(task, maj_flt);
  // Match getrusage, which leaves out a thread's last switch but usually includes a process's.
  reading->counters[kVoluntarySwitches] =
      OF(task, nvcsw) - (thread->bucket == kExited && thread->tid != thread->pid);
  reading->counters[kInvoluntarySwitches] = OF(task, nivcsw);
  reading->counters[kMigrations] = OF(task, se.nr_migrations);
  bool counts_io = bpf_core_field_exists(task->ioac.read_bytes);
  reading->counters[kBytesRead] = counts_io ? OF(task, ioac.read_bytes) : 0;
  reading->counters[kBytesWritten] = counts_io ? OF(task, ioac.write_bytes) : 0;
  reading->counters[kEmulatedTraps] = thread->emulated_traps;
  reading->counters[kSingleSteppedTraps] = thread->single_stepped_traps;
  reading->counters[kTracingNs] = thread->tracing_ns;
  reading->counters[kGrownPages] = thread->grown_pages;
  reading->peak_pages = PeakPages(task);
  // Only a thread that reads from storage can be held up by its limit.
  reading->memory_limit_pages =
      reading->counters[kBytesRead] | reading->counters[kMajorFaults] ? MemoryLimitPages(task) : 0;
  reading->last_cpu = OF(task, wake_cpu);
  reading->wait_status = OF(task, exit_code);
  bpf_core_read(&reading->cgroups, sizeof(reading->cgroups), &task->cgroups);
  ReadQuota(reading, task);
}

// One fault can bring in a huge page, so the count of faults does not say how much memory came.
INLINE void NoteGrowth(struct task_struct* task, struct Thread* thread) {
  __u64 pages = ResidentPages(BPF_CORE_READ(task, mm));
  if (thread->resident_pages && pages > thread->resident_pages)
    thread->grown_pages += pages - thread->resident_pages;
  thread->resident_pages = pages;
}
