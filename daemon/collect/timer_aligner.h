#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <thread>

#include "daemon/base/types.h"
#include "lib/base/fd.h"

namespace spind {

// Makes sampling timers fire at multiples of their periods, so that all CPUs are sampled at the
// same moments. A timer can only be restarted from the present, so a thread waits for each such
// moment.
class TimerAligner {
 public:
  TimerAligner() : thread_(std::bind_front(&TimerAligner::Serve, this)) {}

  // The timer must be running. It is left alone if it is closed first.
  void Align(const std::shared_ptr<const Fd>& timer, Nanos period);

 private:
  struct Timer {
    std::weak_ptr<const Fd> fd;
    Nanos period;
  };

  void Serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any wanted_;
  std::deque<Timer> queue_;
  std::jthread thread_;
};

}  // namespace spind
