// While a probe is over budget, the job runs many times slower until we remove it. So the event
// loop and the threads that remove probes must not queue behind the job. Every other thread, and
// every reader, inherits that priority and gives it up.
#pragma once

#include <sys/resource.h>

namespace spind {

enum class Priority { kOrdinary, kUrgent };

// Applies to the calling thread. A daemon that was started with `nice` stays as it is, and so does
// one that lacks CAP_SYS_NICE.
inline void SetPriority(Priority priority) {
  if (getpriority(PRIO_PROCESS, 0) <= 0)
    setpriority(PRIO_PROCESS, 0, priority == Priority::kUrgent ? PRIO_MIN : 0);
}

}  // namespace spind
