#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "daemon/base/types.h"
#include "lib/base/fd.h"

namespace spind {

using Task = absl::AnyInvocable<void()>;

// How other threads reach the loop. A mailbox may outlive its loop, and tasks posted then never
// run.
class Mailbox {
 public:
  Mailbox();
  void Post(Task task);

  // The loop calls Take when this descriptor is readable.
  int fd() const { return bell_.get(); }
  std::vector<Task> Take();

 private:
  Fd bell_;
  std::mutex mutex_;
  std::vector<Task> tasks_;
};

// The clock, timers and mailbox of a loop. Unit tests have a loop whose clock they move by hand.
class Loop {
 public:
  virtual ~Loop() = default;

  virtual Instant Now() const = 0;
  virtual void After(Nanos delay, Task task) = 0;
  const std::shared_ptr<Mailbox>& mailbox() const { return mailbox_; }

 private:
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
};

// The one thread that owns the daemon's state. Nothing that runs on it may wait for a job: such
// work goes to a BlockingPool or to a reader.
class EventLoop final : public Loop {
 public:
  EventLoop();

  void Run();
  void Stop() { running_ = false; }

  // `on_readable` may also be called when there is nothing to read.
  void Watch(int fd, std::function<void()> on_readable);
  void Unwatch(int fd);

  Instant Now() const override { return Clock::now(); }
  void After(Nanos delay, Task task) override;

 private:
  int RunDueTimers();

  Fd epoll_;
  absl::flat_hash_map<int, std::function<void()>> watchers_;
  std::multimap<Instant, Task> timers_;
  bool running_ = true;
};

}  // namespace spind
