#pragma once

#include <deque>

#include "daemon/base/blocking_pool.h"
#include "spind/v1/profile.pb.h"

namespace spind {

template <typename T>
using Reply = absl::AnyInvocable<void(absl::StatusOr<T>)>;

// Two threads that build profiles, so that the event loop can go on draining the kernel's buffers.
// The queue in front of them is kept short, because each entry holds a copy of some history.
class ProfileThreads {
 public:
  static constexpr int kThreads = 2;
  // Twice as many as one caller may have open, so a user whose stacks are late holds up nobody.
  static constexpr int kMaxQueued = 32;

  explicit ProfileThreads(const Loop& loop) : pool_(loop, kThreads) {}

  // Runs `task` on the loop once the queue has room, which is usually at once. The task then has a
  // place in the queue, and may gather what its profile needs. It must lead to one call of Run.
  void WhenThereIsRoom(Task task) {
    deferred_.push_back(std::move(task));
    RunDeferred();
  }

  void Run(absl::AnyInvocable<absl::StatusOr<v1::Profile>()> build, Reply<v1::Profile> reply) {
    pool_.Run(std::move(build),
              [this, reply = std::move(reply)](absl::StatusOr<v1::Profile> profile) mutable {
                --queued_;
                reply(std::move(profile));
                RunDeferred();
              });
  }

 private:
  void RunDeferred() {
    while (queued_ < kMaxQueued && !deferred_.empty()) {
      Task task = std::move(deferred_.front());
      deferred_.pop_front();
      ++queued_;
      task();
    }
  }

  BlockingPool pool_;
  int queued_ = 0;
  std::deque<Task> deferred_;
};

}  // namespace spind
