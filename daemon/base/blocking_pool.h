#pragma once

#include <memory>

#include "daemon/base/event_loop.h"
#include "daemon/base/priority.h"

namespace spind {

// Threads for calls that are slow or may never return. The pool adds a thread whenever all are
// busy, up to a limit. Its destructor abandons threads that hang, so a task must own all that it
// touches.
class BlockingPool {
 public:
  BlockingPool(const Loop& loop, int max_threads, Priority priority = Priority::kOrdinary);
  ~BlockingPool();
  BlockingPool(const BlockingPool&) = delete;
  BlockingPool& operator=(const BlockingPool&) = delete;

  void Run(Task work);

  // Runs `work`, then gives its result to `done` on the event loop. What `done` holds belongs to
  // that loop. It travels by pointer, because moving a closure copies its const members, and the
  // pool's thread would then destroy those copies.
  template <typename Work, typename Done>
  void Run(Work work, Done done) {
    Run([mailbox = mailbox_, work = std::move(work),
         done = std::make_unique<Done>(std::move(done))]() mutable {
      mailbox->Post(
          [done = std::move(done), result = work()]() mutable { (*done)(std::move(result)); });
    });
  }

  // How many tasks no thread has started yet.
  size_t backlog() const;

 private:
  struct Shared;
  static void Serve(const std::shared_ptr<Shared>& shared, Priority priority);

  std::shared_ptr<Mailbox> mailbox_;
  std::shared_ptr<Shared> shared_;
  int max_threads_;
  Priority priority_;
};

}  // namespace spind
