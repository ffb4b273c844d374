#include "client/commands/deadline.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <climits>
#include <fstream>

#include "lib/base/fd.h"

namespace spinctl {
namespace {

bool SignalIfAlive(const spind::Fd& process, double after_s, int number) {
  pollfd ended{process.get(), POLLIN, 0};
  if (poll(&ended, 1, static_cast<int>(std::clamp<double>(after_s * 1e3, 0, INT_MAX))) != 0)
    return false;
  return syscall(__NR_pidfd_send_signal, process.get(), number, nullptr, 0) == 0;
}

}  // namespace

Deadline::Deadline(pid_t child, double seconds) {
  constexpr double kTimeToExit = 2;
  spind::Fd process(static_cast<int>(syscall(__NR_pidfd_open, child, 0)));
  passed_ = std::async(std::launch::async, [process = std::move(process), seconds] {
    if (!process.valid() || !SignalIfAlive(process, seconds, SIGTERM)) return false;
    SignalIfAlive(process, kTimeToExit, SIGKILL);
    return true;
  });
}

void KillOrphans() {
  for (pid_t pid = 0; std::ifstream(fmt::format("/proc/self/task/{}/children", getpid())) >> pid;) {
    if (kill(pid, SIGKILL) != 0 || waitpid(pid, nullptr, 0) != pid) return;
  }
}

}  // namespace spinctl
