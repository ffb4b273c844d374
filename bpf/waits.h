// Decides which waits get a stack.
//
// We take a stack when a wait ends, because only then is its length known. A wait longer than the
// period always gets a stack, which weighs the wait's length. Among shorter waits, we take one
// stack for each period of waiting on average. Such a stack weighs one period, so the totals are
// unbiased. The period grows until the CPU takes few enough stacks.
//
// A thread may still be waiting when the daemon reads its totals, and that open wait has no stack
// yet. The daemon records its time under the wait's id. It learns the stack when the wait ends, or
// by asking for it.
#pragma once

#include "bpf/state.h"

enum {
  kShortestPeriodShift = 19,  // half a millisecond
  kMaxPeriodLevel = 13,
  kRateWindowShift = 27,  // an eighth of a second
  kStacksInWindow = 13,
  kRecordedStacksInWindow = 130,
  kShortestOpenWait = 1000000,
};

// One period, in the units of Wait.blocked_credit and Wait.runqueue_credit.
static const __s64 kWholeCredit = 1LL << (kShortestPeriodShift + kMaxPeriodLevel);

INLINE bool TakesWaitStacks(const struct Thread* thread) {
  return settings.wait_stacks && !thread->own;
}

// The id of the wait that the thread is in, or has just come out of. We check everything that we
// keep about a wait against this id, so that a stack never goes to the wrong wait.
INLINE __u64 WaitId(struct task_struct* task, const struct Thread* thread) {
  return thread->key * 0x9e3779b97f4a7c15ULL + Departures(task);
}

// The scheduler's tracepoint runs before the arriving thread's memory can be read. So we raise an
// interrupt, which arrives as soon as that thread is on the CPU. OnStackInterrupt then takes the
// stack.
INLINE void RequestCapture(void* context, struct task_struct* task, struct Thread* thread,
                           __u64 expected_as) {
  __u32 nothing = 0;
  thread->wait.expected_as = expected_as;
  thread->wait.requested_for = WaitId(task, thread);
  if (bpf_perf_event_output(context, &stack_interrupts, BPF_F_CURRENT_CPU, &nothing,
                            sizeof(nothing)))
    thread->wait.requested_for = 0;
}

// Returns this CPU's rate limit for the thread, or null if the lookup fails. Recorded threads have
// a separate limit.
INLINE struct StackRateLimit* RateLimitFor(const struct Thread* thread, __u64 now, __u64* quota) {
  __u32 recorded = thread->recorded;
  *quota = recorded ? kRecordedStacksInWindow : kStacksInWindow;
  struct StackRateLimit* limit = bpf_map_lookup_elem(&stack_rate_limits, &recorded);
  __u64 window = now >> kRateWindowShift;
  if (!limit || limit->window == window) return limit;
  __u64 calm = window - limit->window - (limit->taken * 3 < *quota ? 0 : 1);
  limit->level -= calm < limit->level ? calm : limit->level;
  limit->window = window;
  limit->taken = 0;
  return limit;
}

INLINE void CountCapture(struct StackRateLimit* limit, __u64 quota) {
  if (++limit->taken <= quota || limit->level >= kMaxPeriodLevel) return;
  ++limit->level;
  limit->taken = quota / 2;
}

// Returns the weight of a wait that lasted `ns`, or 0 if the wait gets no stack.
INLINE __u64 Weigh(__s64* credit, __u64 ns, __u64 level) {
  const __u64 period = 1ULL << (kShortestPeriodShift + level);
  if (ns >= period) return ns;
  *credit -= ns << (kMaxPeriodLevel - level);
  if (*credit >= 0) return 0;
  // Add a random credit of 0.5 to 1.5 periods, so that we never fall into step with the job.
  *credit += kWholeCredit / 2 + bpf_get_prandom_u32();
  return period;
}

INLINE void EndWait(void* context, struct task_struct* task, struct Thread* thread, __u64 now) {
  struct Wait* wait = &thread->wait;
  __u64 quota = 0;
  struct StackRateLimit* limit = RateLimitFor(thread, now, &quota);
  if (!limit) return;
  const __u64 id = WaitId(task, thread);
  const bool expected = wait->reported_id == id;
  if (!expected) {
    wait->blocked_ns = Weigh(&wait->blocked_credit, wait->blocked_ns, limit->level);
    wait->runqueue_ns = Weigh(&wait->runqueue_credit, wait->runqueue_ns, limit->level);
    if (!wait->blocked_ns && !wait->runqueue_ns) return;
    CountCapture(limit, quota);
  }
  RequestCapture(context, task, thread, expected ? id : 0);
}

// Takes the stack that creates a thread. The new thread's key serves as that stack's wait id.
INLINE void CaptureCreator(void* context, struct Thread* creator, __u64 child_key, __u64 now) {
  enum { kCost = 10000000, kBurst = 256 };
  if (!Spend(&creator->wait.creations_spent_until, now, kCost, kBurst)) return;
  creator->wait.blocked_ns = creator->wait.runqueue_ns = creator->wait.waker = 0;
  RequestCapture(context, bpf_get_current_task_btf(), creator, child_key);
}

// The part of the current wait that no reading has reported yet.
INLINE __u64 Unreported(const struct Thread* thread, __u64 now) {
  __u64 from =
      thread->wait.reported_until > thread->since ? thread->wait.reported_until : thread->since;
  return now > from ? now - from : 0;
}

// Adds the thread's open wait, if it has one, to a reading. The caller must have taken `id` before
// it filled the reading.
INLINE void DescribeOpenWait(struct ThreadReading* reading, const struct Thread* thread, __u64 id) {
  if ((reading->misplaced ? reading->found_in : reading->bucket) == kOnCpu) return;
  __u64 from = reading->bucket_since + (reading->misplaced ? reading->ran_ns : 0);
  if (reading->time < from + kShortestOpenWait) return;
  if (thread->wait.reported_until > from) from = thread->wait.reported_until;
  reading->wait_id = id;
  reading->open_wait_ns = reading->time - from;
}
