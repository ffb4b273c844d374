#pragma once

#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "absl/strings/numbers.h"
#include "lib/base/fd.h"

namespace spind {

inline constexpr int kAnyThread = -1;
inline constexpr int kAnyCpu = -1;

// The perf event type of "uprobe" or "kprobe", or 0 if the kernel has none.
inline uint32_t ProbeEventType(const std::string& kind) {
  uint32_t type = 0;
  const auto text = ReadFile("/sys/bus/event_source/devices/" + kind + "/type", 16);
  return text.ok() && absl::SimpleAtoi(*text, &type) ? type : 0;
}

// On failure, returns an invalid Fd and sets errno: ENODEV for an offline CPU, ESRCH for a dead
// thread.
inline Fd OpenPerfEvent(perf_event_attr attributes, pid_t tid, int cpu, int leader = -1) {
  attributes.size = sizeof(attributes);
  return Fd(static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC)));
}

}  // namespace spind
