// Counts the calls of probed functions by function and shape, and counts dispatches by the interval
// between them. It tells the governor when a thread goes over budget.
#include "bpf/loop_counters.h"

enum { kSavedSeconds = 2 };

struct ExcessKey {
  __u64 process_key;
  __u32 probe_id;
  __u32 serial;
};

struct Excess {
  __u64 since;
  __u64 over_budget;  // how many calls have exceeded the budget since `since`
  __u64 calls;
  __u64 program_ns;
  __u64 first_thread;
  __u64 calls_of_first;
};

// Before Linux 6.1, the kernel logs a WARNING if a probe uses a hash that is not preallocated.
MAP(BPF_MAP_TYPE_HASH, __u64, struct ActiveProbes, 4096, 0) active_probes SEC(".maps");
MAP(BPF_MAP_TYPE_HASH, struct CallKey, __u64, 1, 0) calls0 SEC(".maps"), calls1 SEC(".maps");
MAP(BPF_MAP_TYPE_LRU_HASH, struct ExcessKey, struct Excess, 4096, 0) excess SEC(".maps");

// Whether `hit` comes from inside an earlier call. That call must still be on the stack, and the
// new call must come from the earlier call's `library`.
INLINE bool IsWithin(const struct LastProbe* hit, __u64 sp, __u64 return_address,
                     const struct AddressRange* library) {
  if (hit->sp >= sp || hit->return_address < library->start || hit->return_address >= library->end)
    return false;
  __u64 still_there = 0;
  bpf_probe_read_user(&still_there, sizeof(still_there), (void*)sp);
  return still_there == return_address;
}

// Whether this hit is only the previous call passing through a second layer, as when cblas_dgemm
// calls dgemm_ or jumps to it.
INLINE bool IsInnerLayer(const struct LastProbe* last, const struct LastProbe* hit,
                         const struct ActiveProbes* active) {
  if (last->probe_id != hit->probe_id || last->pc == hit->pc || last->outer_pc == hit->pc)
    return false;
  if (hit->sp == last->sp) return hit->return_address == last->return_address;
  return IsWithin(hit, last->sp, last->return_address,
                  &active->libraries[last->library % kMaxProbedLibraries]);
}

// A library may use 64-bit integers without saying so. Integers are little-endian, so reading only
// the low half still gives the right value.
INLINE bool ReadShape(struct Call* call, const struct Entry* entry, union ProbeCookie cookie) {
  bool wide = cookie.fields.flags & kWideIntegers;
#pragma unroll
  for (int i = 0; i < kDimensions; ++i) {
    __u64 place = cookie.fields.arguments >> (4 * i) & 15;
    if (place >= sizeof(entry->arguments) / sizeof(__u64)) continue;
    __u64 value = entry->arguments[place];
    if (cookie.fields.flags & kByReference) {
      void* address = (void*)value;
      value = 0;
      if (wide ? bpf_probe_read_user(&value, 8, address) : bpf_probe_read_user(&value, 4, address))
        return false;
    }
    if (!wide) value = (__u32)value;
    if (value >> 31) return false;
    call->dimensions[i] = value;
    call->has_shape = 1;
  }
  return true;
}

// MPICH's handle for a built-in type holds its size. Open MPI's handle points to an object, in
// which the size follows a header. The size of any other type stays unknown.
INLINE bool ReadMessage(struct Call* call, const struct Entry* entry, union ProbeCookie cookie) {
  enum { kBuiltInType = 0x4c, kHeaderBytes = 24 };
  __u64 count_at = cookie.fields.arguments & 15, type_at = cookie.fields.arguments >> 4 & 15;
  barrier_var(count_at);
  barrier_var(type_at);
  const __u64 places = sizeof(entry->arguments) / sizeof(__u64);
  if (count_at >= places || type_at >= places) return false;
  const __u32 count = entry->arguments[count_at];
  const __u64 type = entry->arguments[type_at];
  __u64 size = 0;
  if (cookie.fields.flags & kSizeInObject)
    bpf_probe_read_user(&size, sizeof(size), (void*)(type + kHeaderBytes));
  if (cookie.fields.flags & kSizeInHandle && (__u32)type >> 24 == kBuiltInType)
    size = type >> 8 & 0xff;
  if (size == 0 || (size | count) >> 31) return false;
  *call = (struct Call){{[kMessageCount] = count, [kMessageTypeSize] = size}, .has_shape = 1};
  return true;
}

INLINE void Count(const struct CallKey* key) {
  __u64 zero = 0;
  __u64* count =
      control.sums_side ? FindOrAdd(&calls1, key, &zero) : FindOrAdd(&calls0, key, &zero);
  if (!count) return Lose(kLossCall);
  ADD(*count, 1);
}

// Remembers the call that the job itself made. Samples are attributed to that call, and not to the
// calls that the library makes in turn.
INLINE void NoteOuterCall(struct Thread* thread, const struct Call* call,
                          const struct LastProbe* hit, const struct ActiveProbes* active) {
  struct OuterCall* outer = &thread->call;
  if (IsWithin(hit, outer->sp, outer->return_address,
               &active->libraries[outer->library % kMaxProbedLibraries]))
    return;
  *outer = (struct OuterCall){*call, hit->sp, hit->return_address, hit->library};
  struct Call* latest = FindOrAdd(&latest_calls, &thread->process_key, call);
  // All the threads of the process share this, so it is written only when it changes.
  const __u64 *old = (void*)latest, *new = (void*)call;
  if (latest && (old[0] != new[0] || old[1] != new[1])) *latest = *call;
}

// Takes one call out of the thread's budget, and returns false if none was left.
INLINE bool SpendCall(struct Thread* thread, union ProbeCookie cookie, __u64 now) {
  enum { kEach = kSecond / kCallsPerSecond, kSaved = kSavedSeconds * kCallsPerSecond };
  const __u64 earned = BudgetClock(thread, now);
  if (cookie.fields.flags & kInWindow)
    return Spend(&thread->window_budget_spent_until, earned, kEach, kWindowCalls);
  if (!thread->budget_spent_until) thread->budget_spent_until = (kSaved - kFirstCalls) * kEach;
  return Spend(&thread->budget_spent_until, earned, kEach, kSaved);
}

// Tells the governor once a budget of `per_second` has run out. `last` says how many probes such a
// call passes through.
INLINE void Govern(const struct Thread* thread, bool within_budget, const __u64 per_second,
                   union ProbeCookie cookie, const struct LastProbe* last,
                   const struct pt_regs* regs, __u64 now) {
  if (within_budget && !(cookie.fields.flags & kInWindow)) return;
  const struct LoopCounters* loop_counters = WatchLoopCounters(thread, cookie, regs, now);
  struct ExcessKey key = {thread->process_key, cookie.fields.probe_id, cookie.fields.serial};
  struct Excess fresh = {.since = now, .first_thread = thread->key};
  struct Excess* run = FindOrAdd(&excess, &key, &fresh);
  if (!run) return;
  ADD(run->calls, 1);
  if (run->first_thread == thread->key) ++run->calls_of_first;
  ADD(run->program_ns, bpf_ktime_get_ns() - now);
  if (within_budget) return;
  if ((__s64)(now - run->since) > kSecond) {
    run->since = now;
    run->over_budget = 0;
  }
  // We tell the governor once the excess within one second reaches an eighth of the budget.
  // Threads that race here can lose a count, or both tell it, but cannot skip the number.
  if (run->over_budget++ != per_second / 8) return;

  struct OverBudgetEvent* event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
  if (!event) {
    run->over_budget = 0;
    return Lose(kLossEvent);
  }
  event->header = (struct EventHeader){.time = now, .type = kEventOverBudget};
  event->process_key = thread->process_key;
  event->thread_key = thread->key;
  event->calls = run->calls;
  event->program_ns = run->program_ns;
  event->probe_id = cookie.fields.probe_id;
  event->emulated = last->emulated;
  event->single_stepped = last->single_stepped;
  event->threads = (run->calls + run->calls_of_first / 2) / (run->calls_of_first | 1);
  bpf_probe_read_kernel(&event->loop_counters, sizeof(event->loop_counters), loop_counters);
  bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
}

// Classes an interval by the position of its highest bit, and by the two bits below that.
INLINE __u32 ClassOfInterval(__u64 ns) {
  const __u64 shift = HighestBit(ns >> 2);
  return 4 * (shift + 2) + (ns >> shift & 3);
}

INLINE void OnDispatch(struct task_struct* task, struct Thread* thread, union ProbeCookie cookie,
                       const struct pt_regs* regs, __u64 now) {
  __u64* last = &thread->dispatched_at[cookie.fields.library % kMaxProbedLibraries];
  struct CallKey key = {thread->key, {{}, cookie.fields.probe_id, 1}, OwnerOf(task)};
  // An interval that spans one of the governor's pauses says nothing about the job.
  bool follows = *last && (!(cookie.fields.flags & kInWindow) ||
                           thread->dispatch_serial == cookie.fields.serial);
  key.call.dimensions[kDispatchInterval] = follows ? ClassOfInterval(now - *last) : 0;
  key.call.dimensions[kDispatchLibrary] = cookie.fields.arguments;
  *last = now;
  thread->dispatch_serial = cookie.fields.serial;
  Count(&key);
  bool stepped = cookie.fields.flags & kSingleStepped;
  struct LastProbe hit = {.emulated = !stepped, .single_stepped = stepped};
  bool within_budget = Spend(&thread->dispatch_budget_spent_until, now,
                             kSecond / kDispatchesPerSecond, kSavedSeconds * kDispatchesPerSecond);
  Govern(thread, within_budget, kDispatchesPerSecond, cookie, &hit, regs, now);
}

INLINE void OnEntry(struct task_struct* task, struct Thread* thread, union ProbeCookie cookie,
                    struct pt_regs* regs, __u64 now) {
  struct ActiveProbes* active = bpf_map_lookup_elem(&active_probes, &thread->process_key);
  __u64 probe_id = cookie.fields.probe_id;
  barrier_var(probe_id);
  if (!active || probe_id >= kMaxProbeIds || active->serial[probe_id] != cookie.fields.serial)
    return;

  if (cookie.fields.flags & kDispatch) return OnDispatch(task, thread, cookie, regs, now);
  struct Entry entry;
  ReadEntry(&entry, regs);
  bool stepped = cookie.fields.flags & kSingleStepped;
  struct LastProbe hit = {
      ProbedAddress(regs),    ProbedAddress(regs),   StackAtProbe(regs), entry.return_address,
      cookie.fields.probe_id, cookie.fields.library, !stepped,           stepped};
  const struct LastProbe last = thread->probe;
  bool inner = IsInnerLayer(&last, &hit, active);
  if (inner) {
    hit.outer_pc = last.outer_pc;
    hit.emulated += last.emulated;
    hit.single_stepped += last.single_stepped;
  }
  thread->probe = hit;
  if (inner) return;

  struct CallKey key = {.thread_key = thread->key, .uid = OwnerOf(task)};
  const bool message = cookie.fields.flags & kMessage;
  if (message ? !ReadMessage(&key.call, &entry, cookie) : !ReadShape(&key.call, &entry, cookie))
    key.call = (struct Call){};
  key.call.probe_id = cookie.fields.probe_id;
  Count(&key);
  if (!message) NoteOuterCall(thread, &key.call, &hit, active);

  Govern(thread, SpendCall(thread, cookie, now), kCallsPerSecond, cookie, &last, regs, now);
}

INLINE int OnTrap(struct pt_regs* regs) {
  union ProbeCookie cookie = {.bits = CookieOf(regs)};
  struct task_struct* task = CurrentTask();
  struct Thread* thread = Tracked(task);
  if (!thread) return 0;
  const __u64 now = bpf_ktime_get_ns();
  OnEntry(task, thread, cookie, regs, now);
  const __u64 stepped = cookie.fields.flags / kSingleStepped & 1;
  thread->emulated_traps += 1 - stepped;
  thread->single_stepped_traps += stepped;
  thread->tracing_ns += bpf_ktime_get_ns() - now;
  return 0;
}

// The kernel ties a program to one way of attaching, so each way needs its own program.
SEC("uprobe")
int OnCall(struct pt_regs* regs) { return OnTrap(regs); }

SEC("uprobe")
int OnCallMulti(struct pt_regs* regs) { return OnTrap(regs); }
