#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <deque>

#include "lib/base/fd.h"

namespace spinctl {

// A signal does not say whether it was sent to us alone, or to our whole process group or job. So
// we keep an idle child beside the command, which nobody would single out. If this witness gets the
// same signal, the command has got it too, and we must not pass it on.
class Witness {
 public:
  // The ending signals must be held. If the child cannot start, it witnesses nothing.
  Witness();
  ~Witness();
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;

  // A scheduler signals a job's processes one by one, so this waits a moment before it says no.
  bool AlsoGot(const siginfo_t& signal);

 private:
  using Clock = std::chrono::steady_clock;
  struct Report {
    int number;
    pid_t sender;
    Clock::time_point time;
  };

  [[noreturn]] static void Observe(const spind::Fd& channel);

  pid_t pid_ = -1;
  spind::Fd channel_;
  std::deque<Report> unclaimed_;
};

}  // namespace spinctl
