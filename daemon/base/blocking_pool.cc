#include "daemon/base/blocking_pool.h"

#include <condition_variable>
#include <deque>
#include <thread>

namespace spind {
namespace {

constexpr auto kIdleThreadLife = std::chrono::seconds(10);
constexpr auto kPatienceAtExit = std::chrono::seconds(3);

}  // namespace

struct BlockingPool::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Task> queue;
  int threads = 0;
  size_t idle = 0;
  bool closing = false;
};

BlockingPool::BlockingPool(const Loop& loop, int max_threads, Priority priority)
    : mailbox_(loop.mailbox()),
      shared_(std::make_shared<Shared>()),
      max_threads_(max_threads),
      priority_(priority) {}

BlockingPool::~BlockingPool() {
  std::unique_lock lock(shared_->mutex);
  shared_->closing = true;
  shared_->changed.notify_all();
  shared_->changed.wait_for(lock, kPatienceAtExit, [this] { return shared_->threads == 0; });
}

void BlockingPool::Run(Task work) {
  const std::lock_guard lock(shared_->mutex);
  shared_->queue.push_back(std::move(work));
  if (shared_->queue.size() > shared_->idle && shared_->threads < max_threads_) {
    ++shared_->threads;
    std::thread(Serve, shared_, priority_).detach();
  } else {
    shared_->changed.notify_one();
  }
}

size_t BlockingPool::backlog() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->queue.size();
}

void BlockingPool::Serve(const std::shared_ptr<Shared>& shared, Priority priority) {
  SetPriority(priority);
  std::unique_lock lock(shared->mutex);
  while (true) {
    ++shared->idle;
    shared->changed.wait_for(lock, kIdleThreadLife,
                             [&] { return shared->closing || !shared->queue.empty(); });
    --shared->idle;
    if (shared->queue.empty()) break;
    Task work = std::move(shared->queue.front());
    shared->queue.pop_front();
    lock.unlock();
    work();
    work = nullptr;  // destroying the task may close descriptors, which can be slow
    lock.lock();
  }
  --shared->threads;
  if (shared->closing) shared->changed.notify_all();
}

}  // namespace spind
