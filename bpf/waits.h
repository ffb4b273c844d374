// Decides which waits get a stack.
//
// We take a stack when a wait ends, because only then is its length known. A tick is a multiple of
// the period, and a wait gets a stack if it spans a tick. The stack weighs the wait's length, or
// one period if that is more, so the totals are unbiased. The period doubles until the CPU takes
// few enough stacks. The samplers fire at ticks too, so at a tick we know where every thread was.
// The path is made from that.
//
// A thread may still be waiting when the daemon reads its totals, and that open wait has no stack
// yet. The daemon records its time under the wait's id. It learns the stack when the wait ends, or
// by asking for it.
#pragma once

#include "bpf/state.h"

enum {
  kMaxPeriodLevel = 13,
  kRateWindowShift = 27,  // an eighth of a second
  kStacksInWindow = 13,
  kRecordedStacksInWindow = 130,
  kShortestOpenWait = 1000000,
  kLongestRetryGap = 300000,
};

// About half a millisecond, and a sampler's period divided by a power of two.
INLINE __u64 ShortestPeriod(const struct Thread* thread) {
  return thread->recorded ? settings.recording_period / 4 : settings.base_period / 32;
}

// Ticks that the thread's sampler skips are of no use to the path.
INLINE __u64 PeriodOfPath(const struct Thread* thread, __u64 period) {
  const __u64 sampled = thread->recorded ? settings.recording_period : settings.base_period;
  return period > sampled ? period : sampled;
}

INLINE bool SpansTick(__u64 from, __u64 until, __u64 period) {
  return from / period != until / period;
}

INLINE bool TakesWaitStacks(const struct Thread* thread) {
  return settings.wait_stacks && !thread->own;
}

// The id of the wait that the thread is in, or has just come out of. We check everything that we
// keep about a wait against this id, so that a stack never goes to the wrong wait.
INLINE __u64 IdOfWait(struct task_struct* task, __u64 thread_key) {
  return thread_key * 0x9e3779b97f4a7c15ULL + Departures(task);
}
INLINE __u64 WaitId(struct task_struct* task, const struct Thread* thread) {
  return IdOfWait(task, thread->key);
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
  limit->taken = limit->last_tick = 0;
  return limit;
}

INLINE void CountCapture(struct StackRateLimit* limit, __u64 quota) {
  if (++limit->taken <= quota || limit->level >= kMaxPeriodLevel) return;
  ++limit->level;
  limit->taken = quota / 2;
  limit->last_tick = 0;
}

// Returns the weight of a wait, or 0 if the wait gets no stack.
INLINE __u64 Weigh(__u64 from, __u64 until, __u64 period) {
  if (until <= from) return 0;
  return until - from >= period ? until - from : SpansTick(from, until, period) ? period : 0;
}

// A wait that times out has no waker. If the thread at once waits again at the same place, as it
// does for the GIL, then whoever ends the last of those waits is the cause of them all.
INLINE void FollowRetries(struct task_struct* task, struct Thread* thread, __u64 now,
                          __u64 period) {
  struct Wait* wait = &thread->wait;
  if (wait->woke == wait->began || (wait->waker && !wait->retries_began)) return;
  const __u64 sp = StackPointer(UserRegisters(task));
  const bool again = wait->retries_began && sp == wait->retries_sp &&
                     wait->began - wait->retries_until < kLongestRetryGap;
  const __u64 began = again ? wait->retries_began : wait->began;
  const bool timed_out =
      !wait->waker && (wait->bucket == kBlockedLock || wait->bucket == kBlockedPipe);
  wait->retries_began = timed_out ? began : 0;
  wait->retries_until = now;
  wait->retries_sp = sp;
  if (!again || !wait->waker || !SpansTick(began, wait->began, period) || !RingHasRoomForSteps())
    return;
  struct RetriesEvent event = {{.time = wait->woke, .type = kEventRetries},
                               thread->key,
                               wait->waker,
                               began,
                               period,
                               OwnerOf(task)};
  bpf_ringbuf_output(&events, &event, sizeof(event), WakeIfFilling());
}

INLINE void EndWait(void* context, struct task_struct* task, struct Thread* thread, __u64 now) {
  struct Wait* wait = &thread->wait;
  __u64 quota = 0;
  struct StackRateLimit* limit = RateLimitFor(thread, now, &quota);
  if (!limit) return;
  const __u64 period = ShortestPeriod(thread) << limit->level;
  wait->period = PeriodOfPath(thread, period);
  FollowRetries(task, thread, now, wait->period);
  const __u64 id = WaitId(task, thread);
  const bool expected = wait->reported_id == id;
  if (!expected) {
    if (now - limit->last_tick >= period) limit->last_tick = now - now % period;
    if (wait->began >= limit->last_tick) return;
    wait->blocked_ns = wait->blocked_ns ? Weigh(wait->began, wait->woke, period) : 0;
    wait->runqueue_ns = wait->runqueue_ns ? Weigh(wait->woke, now, period) : 0;
    if (!wait->blocked_ns && !wait->runqueue_ns) return;
    if (!SpansTick(wait->began, now, wait->period)) wait->period = 0;
    CountCapture(limit, quota);
  }
  RequestCapture(context, task, thread, expected ? id : 0);
}

// Takes the stack that creates a thread. The new thread's key serves as that stack's wait id.
INLINE void CaptureCreator(void* context, struct Thread* creator, __u64 child_key, __u64 now) {
  enum { kCost = 10000000, kBurst = 256 };
  if (!Spend(&creator->wait.creations_spent_until, now, kCost, kBurst)) return;
  creator->wait.blocked_ns = creator->wait.runqueue_ns = creator->wait.waker = 0;
  creator->wait.period = 0;
  creator->wait.began = creator->wait.woke = now;
  RequestCapture(context, CurrentTask(), creator, child_key);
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
