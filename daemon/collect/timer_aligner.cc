#include "daemon/collect/timer_aligner.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "daemon/base/priority.h"

namespace spind {
namespace {

// The call interrupts the timer's CPU, and restarts the timer just before it returns. How long that
// takes varies, so each try begins earlier by the error of the last.
void RestartAtTick(const Fd& timer, Nanos period) {
  constexpr int kTries = 32;
  constexpr Nanos kCloseEnough = std::chrono::microseconds(4);
  constexpr Nanos kLongestLead = std::chrono::microseconds(100);
  constexpr Nanos kTimeToWake = std::chrono::microseconds(200);
  const uint64_t ns = period.count();
  Nanos lead = kCloseEnough;
  for (int i = 0; i < kTries; ++i) {
    const Instant tick(((Clock::now() + lead + kTimeToWake).time_since_epoch() / period + 1) *
                       period);
    std::this_thread::sleep_until(tick - lead - kTimeToWake);
    if (Clock::now() > tick - lead) continue;
    while (Clock::now() < tick - lead) continue;
    ioctl(timer.get(), PERF_EVENT_IOC_PERIOD, &ns);
    const Nanos late = Clock::now() - tick;
    // The last tries settle for less, as a further one might be much worse.
    if (std::chrono::abs(late) < kCloseEnough * (1 + std::min(i, 16) / 2)) return;
    if (late < kLongestLead) lead = std::clamp(lead + late, Nanos(0), kLongestLead);
  }
}

}  // namespace

void TimerAligner::Align(const std::shared_ptr<const Fd>& timer, Nanos period) {
  const std::lock_guard lock(mutex_);
  std::erase_if(queue_, [&](const Timer& one) { return one.fd.lock() == timer; });
  // Recordings may be brief, so their timers go first.
  queue_.insert(std::ranges::upper_bound(queue_, period, {}, &Timer::period), {timer, period});
  wanted_.notify_one();
}

void TimerAligner::Serve(const std::stop_token& stop) {
  SetPriority(Priority::kUrgent);
  std::unique_lock lock(mutex_);
  while (wanted_.wait(lock, stop, [this] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const Timer timer = queue_.front();
    queue_.pop_front();
    lock.unlock();
    if (const auto fd = timer.fd.lock()) RestartAtTick(*fd, timer.period);
    lock.lock();
  }
}

}  // namespace spind
