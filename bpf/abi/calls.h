// BLAS and LAPACK calls, and the governor that limits what counting them may cost.
#pragma once

#include "bpf/abi/abi.h"

ABI_BEGIN

enum {
  kMaxProbeIds = 384,  // function 0 means none
  kDimensions = 3,     // m, n, k
  kNoArgument = 15,
  kCallsPerSecond = 2000,  // the budget of one thread
  // Only the intervals between these matter, and their probes hold up a whole team.
  kDispatchesPerSecond = 200,

};

// The cookie of one probe: all that the program needs to know about the function it is on.
union ProbeCookie {
  __u64 bits;
  struct {
    __u16 probe_id;
    __u16 serial;     // the probe counts while this equals the gate's
    __u16 arguments;  // four bits for each dimension: its place among the arguments
    __u8 flags;
    __u8 library;  // index into ActiveProbes.libraries
  } fields;
};
enum ProbeFlag {
  kByReference = 1,
  kWideIntegers = 2,
  kSingleStepped = 4,
  kInWindow = 8,
  kDispatch = 16,  // it hands a job to a pool; `arguments` then tells the libraries apart
};

// A dispatch has these for a shape. An interval's class is four times the logarithm of its
// nanoseconds, in base 2; the first dispatch has class 0.
enum { kDispatchInterval, kDispatchLibrary };

enum { kMaxProbedLibraries = 16 };

struct AddressRange {
  __u64 start;
  __u64 end;
};

// One for each probed process. Writing it hands a function from one set of probes to the next in
// a single step, so no call is missed or counted twice while both sets are attached.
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

// One 32-bit word of a caller's. A loop's counter moves by the same step every so many calls.
enum { kWatchedWords = 70, kErratic = 0xffff };
struct WatchedWord {
  __u32 word;
  __s32 step;
  __s32 jump;        // across the last pause
  __u16 period;      // 0 until it is known
  __u16 changed_at;  // at which call of this window; or kErratic
};

// Of one thread's calls to one function.
struct LoopCounters {
  __u64 pause_ns;  // since its last window; 0 if there was none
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
  __u64 program_ns;  // what counting them took, apart from the traps
  __u32 probe_id;
  __u8 emulated;  // probes of each kind that one of them passed through
  __u8 single_stepped;
  __u16 threads;  // 1, or more if several threads were calling
  struct LoopCounters loop_counters;
};
ABI_SIZE(OverBudgetEvent, 56 + sizeof(struct LoopCounters));

ABI_END
