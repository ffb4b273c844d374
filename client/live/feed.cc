#include "client/live/feed.h"

#include <utility>

namespace spinctl {

void Feed::Ask(const Request& request) {
  const std::lock_guard lock(mutex_);
  request_ = request;
  is_new_ = true;
  answer_.reset();
  changed_.notify_all();
}

void Feed::Pause(bool paused) {
  const std::lock_guard lock(mutex_);
  paused_ = paused;
}

std::optional<Feed::Answer> Feed::Take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(answer_, std::nullopt);
}

void Feed::AskOnce(const Request& request) {
  const std::lock_guard lock(mutex_);
  once_ = request;
  changed_.notify_all();
}

std::optional<Feed::Answer> Feed::TakeOnce() {
  const std::lock_guard lock(mutex_);
  return std::exchange(answer_once_, std::nullopt);
}

Feed::Answer Feed::Fetch(const Request& request, const std::stop_token& stop) {
  if (!daemons_) {
    auto opened = Daemons::Open(route_);
    RETURN_IF_ERROR(opened.status());
    daemons_ = *std::move(opened);
  }
  Answer answer = [&] {
    const std::stop_callback interrupt(stop, [this] { daemons_->Interrupt(); });
    return daemons_->GetProfile(request.message, request.host);
  }();
  if (!answer.ok()) daemons_ = nullptr;
  return answer;
}

void Feed::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    changed_.wait_for(lock, stop, interval_, [this] { return is_new_ || once_; });
    const auto once = std::exchange(once_, std::nullopt);
    const bool was_new = !once && std::exchange(is_new_, false);
    const auto request = once ? once : request_;
    if (!request || (paused_ && !once && !was_new) || stop.stop_requested()) continue;
    lock.unlock();
    Answer answer = Fetch(*request, stop);
    lock.lock();
    if (once) {
      answer_once_ = std::move(answer);
    } else if (!is_new_ && (!paused_ || was_new)) {
      answer_ = std::move(answer);
    }
  }
}

}  // namespace spinctl
