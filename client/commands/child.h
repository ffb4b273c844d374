#pragma once

#include <sys/types.h>

#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/commands/witness.h"
#include "lib/base/fd.h"

namespace spinctl {

// How a command's surroundings differ from this process's.
struct Surroundings {
  std::map<std::string, std::string> env;
  // Descriptors for its standard input, output and error; -1 leaves one as it is.
  std::array<int, 3> streams = {-1, -1, -1};
};

// The user's command. It is forked at once, so that the daemon has a pid to trace, but it does not
// run until Release. It has this process's identity, environment, streams and signal settings.
class Child {
 public:
  // The first call must come before any thread starts. It holds the signals that Wait passes on.
  static absl::StatusOr<std::unique_ptr<Child>> Fork(std::vector<std::string> command,
                                                     const Surroundings& surroundings = {});

  // A command that was never released does not run.
  ~Child();

  pid_t pid() const { return pid_; }

  // Returns 0 once the command runs, or else the errno of its exec.
  int Release();

  // Waits for the command to end, and returns its wait status. Meanwhile it passes on the signals
  // that only this process got.
  int Wait();
  // These are valid after Wait. `cpu_s` includes the children that the command waited for.
  // `stop_signal` is the last signal that asked this process to stop, or 0.
  double cpu_s() const { return cpu_s_; }
  int stop_signal() const { return stop_signal_; }

 private:
  pid_t pid_ = 0;
  spind::Fd channel_;
  std::unique_ptr<Witness> witness_;
  double cpu_s_ = 0;
  int stop_signal_ = 0;
};

// If the wait status names a signal, this process dies of it. Otherwise returns the exit code.
int PassOn(int wait_status);

// Returns the CPU time of the children that end within a second. If this process is a subreaper,
// that includes orphans.
double ReapOrphans();

}  // namespace spinctl
