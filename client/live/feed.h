#pragma once

#include <condition_variable>
#include <optional>
#include <thread>

#include "client/connection/daemons.h"

namespace spinctl {

// Asks the daemon again and again, on a thread of its own, so that keys never wait for an answer.
// It connects afresh whenever the daemon has gone.
class Feed {
 public:
  using Answer = absl::StatusOr<spind::v1::Profile>;

  struct Request {
    spind::v1::GetProfileRequest message;
    std::string host;  // if only one of several is to be asked
  };

  Feed(Route route, double interval_s) : route_(std::move(route)), interval_(interval_s) {}

  // Repeats this request from now on. Answers to earlier requests are dropped.
  void Ask(const Request& request);
  // While paused, only a new request is answered.
  void Pause(bool paused);
  std::optional<Answer> Take();

  // Sends a request once, without disturbing the repeated one.
  void AskOnce(const Request& request);
  std::optional<Answer> TakeOnce();

 private:
  void Serve(const std::stop_token& stop);
  Answer Fetch(const Request& request, const std::stop_token& stop);

  const Route route_;
  const std::chrono::duration<double> interval_;
  std::unique_ptr<Daemons> daemons_;  // only `thread_` uses it

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Request> request_;
  std::optional<Request> once_;
  bool is_new_ = false;
  bool paused_ = false;
  std::optional<Answer> answer_;
  std::optional<Answer> answer_once_;

  std::jthread thread_{[this](const std::stop_token& stop) { Serve(stop); }};
};

}  // namespace spinctl
