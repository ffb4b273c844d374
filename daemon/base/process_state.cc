#include "daemon/base/process_state.h"

#include <fmt/format.h>

#include "lib/base/fd.h"

namespace spind {

Nanos CpuTimeOf(pid_t pid) {
  timespec time{};
  if (clockid_t clock{}; clock_getcpuclockid(pid, &clock) == 0) clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + Nanos(time.tv_nsec);
}

bool IsRunnable(pid_t pid) {
  const std::string stat = ReadFile(fmt::format("/proc/{}/stat", pid), 256).value_or("");
  const size_t end_of_name = stat.rfind(')');
  return end_of_name != std::string::npos && stat.compare(end_of_name, 3, ") R") == 0;
}

}  // namespace spind
