// Which waits get a stack.
//
// A stack is taken when a wait ends, since only then is its length known. A wait longer than the
// period is always taken, and weighs its length. Shorter ones are taken once a period on average,
// and weigh one period each, so totals are unbiased. The period grows until a CPU takes few enough.
//
// A wait that is in progress at a reading is claimed: the daemon charges its time to a ticket, and
// learns that ticket's stack when the wait ends, or by asking for it.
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

// In a thread's credit, this is one period.
static const __s64 kWholeCredit = 1LL << (kShortestPeriodShift + kMaxPeriodLevel);

INLINE bool TakesWaitStacks(const struct Thread* thread) {
  return settings.wait_stacks && !thread->own;
}

// The scheduler's tracepoint runs before the new thread's memory can be read. So it rings for an
// interrupt, which comes as soon as that thread is on the CPU, and takes the stack.
INLINE void RequestCapture(void* context, struct Thread* thread) {
  __u32 nothing = 0;
  thread->wait.requested = 1;
  if (bpf_perf_event_output(context, &stack_interrupts, BPF_F_CURRENT_CPU, &nothing,
                            sizeof(nothing))) {
    thread->wait.requested = 0;
  }
}

// Null if this CPU has no such thing.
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

// What a wait of `ns` weighs: often nothing.
INLINE __u64 Weigh(__s64* credit, __u64 ns, __u64 level) {
  const __u64 period = 1ULL << (kShortestPeriodShift + level);
  if (ns >= period) return ns;
  *credit -= ns << (kMaxPeriodLevel - level);
  if (*credit >= 0) return 0;
  // At random from a half to one and a half, so as to keep in step with no pattern in the job.
  *credit += kWholeCredit / 2 + bpf_get_prandom_u32();
  return period;
}

INLINE void EndWait(void* context, struct Thread* thread, __u64 now) {
  struct Wait* wait = &thread->wait;
  __u64 quota = 0;
  struct StackRateLimit* limit = RateLimitFor(thread, now, &quota);
  if (!limit) return;
  if (!wait->wait_id) {
    wait->blocked_ns = Weigh(&wait->blocked_credit, wait->blocked_ns, limit->level);
    wait->runqueue_ns = Weigh(&wait->runqueue_credit, wait->runqueue_ns, limit->level);
    if (!wait->blocked_ns && !wait->runqueue_ns) return;
    CountCapture(limit, quota);
  }
  RequestCapture(context, thread);
}

// The stack that starts a thread has that thread's key as its ticket.
INLINE void CaptureCreator(void* context, struct Thread* creator, __u64 child_key, __u64 now) {
  enum { kCost = 10000000, kBurst = 256 };
  if (!Spend(&creator->wait.creations_spent_until, now, kCost, kBurst)) return;
  creator->wait.wait_id = child_key;
  creator->wait.blocked_ns = creator->wait.runqueue_ns = creator->wait.waker = 0;
  RequestCapture(context, creator);
}

// The part of the wait so far that no stack is charged for yet.
INLINE __u64 Unreported(const struct Thread* thread, __u64 now) {
  __u64 from =
      thread->wait.reported_until > thread->since ? thread->wait.reported_until : thread->since;
  return now > from ? now - from : 0;
}

INLINE void ReportOpenWait(struct ThreadReading* reading, struct Thread* thread, __u64 now) {
  if (thread->bucket == kOnCpu || now < thread->since + kShortestOpenWait) return;
  if (!thread->wait.wait_id)
    thread->wait.wait_id = thread->key * 0x9e3779b97f4a7c15ULL + thread->since;
  reading->wait_id = thread->wait.wait_id;
  reading->open_wait_ns = Unreported(thread, now);
  thread->wait.reported_until = now;
}
