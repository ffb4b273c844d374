// Functions that a recording counts and times.
#pragma once

#include "bpf/abi/abi.h"

ABI_BEGIN

enum { kMaxTimers = 2048, kDurationClasses = 48 };

union TimerCookie {
  __u64 bits;
  struct {
    __u32 timer;
    __u16 window;  // it counts the times that the probes have been attached, from 1
    __u16 place;   // TimedPlace
  } fields;
};
// A jump back goes to the entry, and begins no new call. A shared place is in another function,
// which the timed one ends by jumping to.
enum TimedPlace { kAtEntry, kAtExit, kAtSharedExit, kAtJumpBack, kAtSharedJumpBack };

struct CallTime {
  __u64 ns;
  // These are 0 for a call that ended on another thread than it began on.
  __u64 cpu_ns;
  __u64 runqueue_ns;
  __u64 blocked_ns;
};

// One function in one process. The daemon sets the first three fields.
struct Timer {
  __u64 process_key;
  __u32 viewer;         // whose calls count; root stands for every user
  __u32 after_exec;     // the process is still the launcher until then
  __u64 closed_window;  // the last one that went over budget
  __u64 over_budget;
  __u64 budget_spent_until;

  __u64 calls;
  __u64 timed;
  __u64 ns;
  __u64 least_ns;
  // Of the calls that are not inside another of the same function.
  struct CallTime outer;
  struct CallTime slowest;
  __u64 slowest_began;
  __u64 slowest_thread;
  __u32 slowest_pid;
  __u32 slowest_tid;
  __u64 histogram[kDurationClasses];  // by the highest bit of the nanoseconds
};
ABI_SIZE(Timer, 160 + 8 * kDurationClasses);

struct TimerEvent {
  struct EventHeader header;
  __u64 timer;
};
ABI_SIZE(TimerEvent, 24);

ABI_END
