#include "client/commands/signals.h"

#include <poll.h>
#include <sys/eventfd.h>

namespace spinctl {

const sigset_t& EndingSignals() {
  static const sigset_t kSignals = [] {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM,
                             SIGXCPU, SIGVTALRM, SIGPROF, SIGIO, SIGPWR}) {
      sigaddset(&signals, number);
    }
    for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) sigaddset(&signals, number);
    return signals;
  }();
  return kSignals;
}

const sigset_t& HoldSignals() {
  static const sigset_t kOriginal = [] {
    sigset_t held = EndingSignals();
    for (const int number : {SIGCHLD, SIGPIPE, SIGXFSZ}) sigaddset(&held, number);
    sigset_t original;
    pthread_sigmask(SIG_BLOCK, &held, &original);
    return original;
  }();
  return kOriginal;
}

spind::Fd OpenSignals(const sigset_t& signals) {
  return spind::Fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

bool NextSignal(const spind::Fd& signals, const spind::Fd& stop, signalfd_siginfo& signal) {
  std::array<pollfd, 2> waiting = {pollfd{signals.get(), POLLIN, 0}, pollfd{stop.get(), POLLIN, 0}};
  while (read(signals.get(), &signal, sizeof(signal)) != sizeof(signal)) {
    if (waiting[1].revents != 0) return false;
    poll(waiting.data(), waiting.size(), -1);
  }
  return true;
}

SignalWatch::SignalWatch(std::function<void(int)> on_signal) : stop_(eventfd(0, EFD_CLOEXEC)) {
  sigset_t watched = EndingSignals();
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
      sigdelset(&watched, number);
  }
  if (!stop_.valid()) return;
  thread_ = std::jthread([this, signals = OpenSignals(watched), on_signal = std::move(on_signal)] {
    for (signalfd_siginfo signal{}; NextSignal(signals, stop_, signal);)
      on_signal(static_cast<int>(signal.ssi_signo));
  });
}

SignalWatch::~SignalWatch() { eventfd_write(stop_.get(), 1); }

}  // namespace spinctl
