#include "daemon/base/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>

namespace spind {

Mailbox::Mailbox() : bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Mailbox::Post(Task task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  eventfd_write(bell_.get(), 1);
}

std::vector<Task> Mailbox::Take() {
  eventfd_t rings = 0;
  eventfd_read(bell_.get(), &rings);
  const std::lock_guard lock(mutex_);
  return std::exchange(tasks_, {});
}

EventLoop::EventLoop() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  Watch(mailbox()->fd(), [this] {
    for (Task& task : mailbox()->Take()) task();
  });
}

void EventLoop::Watch(int fd, std::function<void()> on_readable) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event);
  watchers_[fd] = std::move(on_readable);
}

void EventLoop::Unwatch(int fd) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  watchers_.erase(fd);
}

void EventLoop::After(Nanos delay, Task task) {
  timers_.emplace(Clock::now() + delay, std::move(task));
}

// Returns the milliseconds until the next timer, or -1 if there is none.
int EventLoop::RunDueTimers() {
  const Instant now = Clock::now();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    timers_.extract(timers_.begin()).mapped()();
  }
  if (timers_.empty()) return -1;
  const auto wait =
      std::chrono::ceil<std::chrono::milliseconds>(timers_.begin()->first - Clock::now());
  return std::max(0, static_cast<int>(wait.count()));
}

void EventLoop::Run() {
  std::array<epoll_event, 64> ready;
  for (int timeout = RunDueTimers(); running_; timeout = RunDueTimers()) {
    const int count = epoll_wait(epoll_.get(), ready.data(), ready.size(), timeout);
    for (int i = 0; i < count; ++i) {
      const int fd = ready[i].data.fd;
      const auto watcher = watchers_.find(fd);
      if (watcher == watchers_.end()) continue;
      // We call a copy, because a watcher may unwatch itself.
      const std::function<void()> on_readable = watcher->second;
      on_readable();
    }
  }
}

}  // namespace spind
