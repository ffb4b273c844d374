#pragma once

#include <memory>

#include "lib/base/fd.h"

namespace spind {

// The Unix socket that the daemon listens on, and its file.
class Listener {
 public:
  // A path that starts with @ is in the abstract namespace. It forks, so call it before any thread
  // starts.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(const std::string& path);
  ~Listener();

  int fd() const { return socket_.get(); }

 private:
  Fd socket_;
  std::string file_;
  Fd alive_;  // when it closes, `remover_` removes the socket's file
  pid_t remover_ = 0;
};

}  // namespace spind
