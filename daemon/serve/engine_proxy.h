#pragma once

#include <condition_variable>

#include "daemon/engine/engine.h"

namespace spind {

// How serving threads reach the engine: they post to its event loop, and wait.
class EngineProxy {
 public:
  EngineProxy(const EventLoop& loop, Engine& engine) : mailbox_(loop.mailbox()), engine_(engine) {}

  // Call it once the event loop has stopped. It wakes the threads that wait for the loop.
  void Close() {
    Change([this] { closed_ = true; });
  }

  // Runs `ask` on the event loop, and waits for its reply. Once the proxy is closed the loop runs
  // nothing more, so `ask` may refer to the caller's stack.
  template <typename T>
  absl::StatusOr<T> Await(absl::AnyInvocable<void(Engine&, Reply<T>)> ask) {
    std::optional<absl::StatusOr<T>> answer;
    Post([&](Engine& engine) {
      ask(engine, [&](absl::StatusOr<T> value) { Change([&] { answer = std::move(value); }); });
    });
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return answer || closed_; });
    return answer ? *std::move(answer) : Closing();
  }

  template <typename T, typename Function>
  absl::StatusOr<T> Call(Function function) {
    return Await<T>([&](Engine& engine, Reply<T> reply) { reply(function(engine)); });
  }

  void Post(absl::AnyInvocable<void(Engine&)> task) {
    mailbox_->Post([this, task = std::move(task)]() mutable { task(engine_); });
  }

  // Runs `change` under the lock, and makes each thread in SleepUntil check its `done` again.
  void Change(const std::function<void()>& change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  // Returns early if `done` holds. Returns an error if the proxy is closed.
  absl::Status SleepUntil(Instant time, const std::function<bool()>& done) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, time, [&] { return closed_ || done(); });
    return closed_ ? Closing() : absl::OkStatus();
  }

 private:
  static absl::Status Closing() { return absl::UnavailableError("the daemon is shutting down"); }

  std::shared_ptr<Mailbox> mailbox_;
  Engine& engine_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
};

}  // namespace spind
