#pragma once

#include <condition_variable>
#include <optional>
#include <thread>

#include "client/connection/connection.h"

namespace spinctl {

// Asks the daemon again and again, on a thread of its own, so that keys never wait for an answer.
// It connects afresh whenever the daemon has gone.
class Feed {
 public:
  using Answer = absl::StatusOr<spind::v1::Profile>;

  Feed(std::string socket, double interval_s) : socket_(std::move(socket)), interval_(interval_s) {}

  // From now on. No answer to an earlier request is given out.
  void Ask(const spind::v1::GetProfileRequest& request);
  // While paused, only a new request is answered.
  void Pause(bool paused);
  std::optional<Answer> Take();

  // Once, beside the others.
  void AskOnce(const spind::v1::GetProfileRequest& request);
  std::optional<Answer> TakeOnce();

 private:
  void Serve(const std::stop_token& stop);
  Answer Fetch(const spind::v1::GetProfileRequest& request, const std::stop_token& stop);

  const std::string socket_;
  const std::chrono::duration<double> interval_;
  std::unique_ptr<Connection> connection_;  // the thread's own

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<spind::v1::GetProfileRequest> request_;
  std::optional<spind::v1::GetProfileRequest> once_;
  bool is_new_ = false;
  bool paused_ = false;
  std::optional<Answer> answer_;
  std::optional<Answer> answer_once_;

  std::jthread thread_{[this](const std::stop_token& stop) { Serve(stop); }};
};

}  // namespace spinctl
