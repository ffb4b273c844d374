#include "client/commands/witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cstring>

#include "client/commands/signals.h"
#include "lib/base/standard_streams.h"

namespace spinctl {
namespace {

// How far apart the witness and we may get the same signal.
constexpr auto kWitnessLater = std::chrono::milliseconds(200);
constexpr auto kWitnessEarlier = std::chrono::seconds(2);

}  // namespace

Witness::Witness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  channel_ = spind::Fd(ends[0]);
  const spind::Fd theirs(ends[1]);
  pid_ = fork();
  if (pid_ != 0) return;
  dup2(theirs.get(), STDIN_FILENO);
  for (const int fd : spind::FurtherDescriptors()) close(fd);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) close(fd);
  Observe(spind::Fd(STDIN_FILENO));
}

void Witness::Observe(const spind::Fd& channel) {
  // `pkill spinctl` does not reach the command, so it must not reach the witness either.
  prctl(PR_SET_NAME, "signal-witness");
  std::memset(program_invocation_name, ' ', std::strlen(program_invocation_name));
  const spind::Fd signals = OpenSignals(EndingSignals());
  for (signalfd_siginfo signal{}; NextSignal(signals, channel, signal);) {
    const Report report{static_cast<int>(signal.ssi_signo), static_cast<pid_t>(signal.ssi_pid),
                        Clock::now()};
    send(channel.get(), &report, sizeof(report), MSG_NOSIGNAL);
  }
  _exit(0);
}

Witness::~Witness() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Witness::AlsoGot(const siginfo_t& signal) {
  const Clock::time_point start = Clock::now();
  while (true) {
    std::erase_if(unclaimed_,
                  [&](const Report& one) { return one.time < start - kWitnessEarlier; });
    const auto same = std::find_if(unclaimed_.begin(), unclaimed_.end(), [&](const Report& one) {
      return one.number == signal.si_signo && one.sender == signal.si_pid;
    });
    if (same != unclaimed_.end()) {
      unclaimed_.erase(same);
      return true;
    }
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(start + kWitnessLater - Clock::now()).count();
    pollfd waiting{channel_.get(), POLLIN, 0};
    Report report{};
    if (left <= 0 || poll(&waiting, 1, static_cast<int>(left)) <= 0 ||
        recv(channel_.get(), &report, sizeof(report), 0) != sizeof(report)) {
      return false;
    }
    unclaimed_.push_back(report);
  }
}

}  // namespace spinctl
