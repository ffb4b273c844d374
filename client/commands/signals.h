// While spinctl runs a command, it takes signals in turn and decides what each one means.
#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <functional>
#include <thread>

#include "lib/base/fd.h"

namespace spinctl {

// The signals that would end a process and that others may send, as schedulers and terminals do.
const sigset_t& EndingSignals();

inline bool AsksToStop(int number) {
  return number == SIGINT || number == SIGQUIT || number == SIGTERM || number == SIGHUP;
}

// Blocks the ending signals, SIGCHLD, and the signals that a failed write raises. The first call
// must come before any thread starts. Returns the mask from before that call.
const sigset_t& HoldSignals();

// While it lives, this passes each ending signal to `on_signal`, on a thread of its own. It leaves
// out signals that we were started to ignore, as by nohup.
class SignalWatch {
 public:
  explicit SignalWatch(std::function<void(int)> on_signal);
  // Signals that came before this are still passed on.
  ~SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;

 private:
  spind::Fd stop_;
  std::jthread thread_;
};

// Returns a descriptor from which to read the held `signals`, as from signalfd.
spind::Fd OpenSignals(const sigset_t& signals);

// Waits for the next of `signals`. Returns false once none is left and `stop` can be read.
bool NextSignal(const spind::Fd& signals, const spind::Fd& stop, signalfd_siginfo& signal);

}  // namespace spinctl
