// Calls of probed functions, and the governor that limits what counting them may cost.
#pragma once

#include "bpf/abi/abi.h"

ABI_BEGIN

enum {
  kMaxProbeIds = 416,  // id 0 means no function
  kDimensions = 3,     // m, n, k
  kNoArgument = 15,
  // The budget of one thread, in calls for each second of its CPU time. Wall time earns a twentieth
  // as much, so a thread that mostly sleeps may still call now and then.
  kCallsPerSecond = 2000,
  kWallTimeDivisor = 20,
  kFirstCalls = 400,    // what a new thread starts with
  kWindowCalls = 1000,  // the most that a thread can save up for windows
  // Dispatches get a smaller budget, in wall time. We need only the intervals between them, and a
  // probe on a dispatch holds up a whole team.
  kDispatchesPerSecond = 200,
};

// The cookie of one probe: all that the program needs to know about the function it is on.
union ProbeCookie {
  __u64 bits;
  struct {
    __u16 probe_id;
    __u16 serial;     // the probe counts only while this matches ActiveProbes.serial
    __u16 arguments;  // four bits for each dimension, which say which argument holds it
    __u8 flags;
    __u8 library;  // index into ActiveProbes.libraries
  } fields;
};
enum ProbeFlag {
  kByReference = 1,
  kWideIntegers = 2,
  kSingleStepped = 4,
  kInWindow = 8,
  // The function hands work to a pool. `arguments` then holds the library's short id.
  kDispatch = 16,
  // The function is an MPI routine. `arguments` then says where its count and its datatype are.
  kMessage = 32,
  kSizeInHandle = 64,
  kSizeInObject = 128,
};

// A message has these in Call.dimensions.
enum { kMessageCount, kMessageTypeSize };

// A dispatch has no shape, so Call.dimensions holds these two values instead. The interval is
// stored as a class, which is about 4 * log2(nanoseconds). The first dispatch has class 0.
enum { kDispatchInterval, kDispatchLibrary };

enum { kMaxProbedLibraries = 16 };

struct AddressRange {
  __u64 start;
  __u64 end;
};

// Says which probes count in one process. While a function moves from one set of probes to another,
// both sets are attached. A single write here switches between them, so no call is missed or
// counted twice.
struct ActiveProbes {
  struct AddressRange libraries[kMaxProbedLibraries];
  __u16 serial[kMaxProbeIds];
};
ABI_SIZE(ActiveProbes, 16 * kMaxProbedLibraries + 2 * kMaxProbeIds);

struct Call {
  __u32 dimensions[kDimensions];
  __u16 probe_id;
  __u16 has_shape;
} __attribute__((aligned(8)));
ABI_SIZE(Call, 16);

struct CallKey {
  __u64 thread_key;
  struct Call call;
  __u32 uid;
  __u32 unused;
};
ABI_SIZE(CallKey, 32);

// A 32-bit word from the caller's registers or stack, which may be a loop counter. A loop counter
// changes by the same `step` once every `period` calls.
enum { kWatchedWords = 70, kErratic = 0xffff };
struct WatchedWord {
  __u32 word;
  __s32 step;
  __s32 jump;        // how much the word changed during the last pause
  __u16 period;      // 0 until it is known
  __u16 changed_at;  // the call in this window at which the word last changed, or kErratic
};

// What we have seen of the loop in which one thread calls one function.
struct LoopCounters {
  __u64 pause_ns;  // the time since the thread's last window; 0 if there was none
  __u64 pause_cpu_ns;
  __u64 window_cpu_ns;
  __u64 calls;  // in this window
  struct WatchedWord watched[kWatchedWords];
};
ABI_SIZE(LoopCounters, 32 + 16 * kWatchedWords);

struct OverBudgetEvent {
  struct EventHeader header;
  __u64 process_key;
  __u64 thread_key;
  __u64 calls;       // since the probes were attached, if they have kInWindow
  __u64 program_ns;  // the time that the BPF program spent on those calls, without the traps
  __u32 probe_id;
  __u8 emulated;  // how many probes of each kind a single call passed through
  __u8 single_stepped;
  __u16 threads;  // an estimate of how many threads were calling
  struct LoopCounters loop_counters;
};
ABI_SIZE(OverBudgetEvent, 56 + sizeof(struct LoopCounters));

ABI_END
