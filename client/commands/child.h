#pragma once

#include <sys/types.h>

#include <csignal>
#include <memory>
#include <string>
#include <vector>

#include "proto/common/fd.h"

namespace spinctl {

// The user's command. It is forked at once, so that it has a pid to be traced by, but held back
// until Release. It has this process's identity, environment, streams and signal settings.
class Child {
 public:
  // Call it before any thread starts. It blocks the signals that Wait passes on.
  static absl::StatusOr<std::unique_ptr<Child>> Fork(std::vector<std::string> command);

  // A command that was never released does not run.
  ~Child();

  pid_t pid() const { return pid_; }

  // Returns 0 once the command runs, or else the errno of its exec.
  int Release();

  // Returns its wait status.
  int Wait();

 private:
  pid_t pid_ = 0;
  spind::Fd channel_;
  sigset_t signals_{};
};

// Ends this process the way that the wait status says, or returns the exit code that does.
int PassOn(int wait_status);

}  // namespace spinctl
