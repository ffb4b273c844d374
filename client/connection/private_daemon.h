#pragma once

#include <sys/types.h>

#include <memory>

#include "lib/base/fd.h"

namespace spinctl {

// A daemon of this client's own, which sees one process and its descendants. Its sockets are in
// the abstract namespace and it stops when this client does, so even kill -9 leaves nothing behind.
class PrivateDaemon {
 public:
  // Starts the daemon through sudo, unless this process is root.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> Start(pid_t scope);

  // Waits until the daemon has gone, unless it was abandoned.
  ~PrivateDaemon();

  // Continues the daemon if somebody has stopped it. Only root may.
  void Resume() const;
  // For a daemon that does not answer. It will still end as soon as it runs again.
  void Abandon() { abandoned_ = true; }

  const std::string& socket() const { return socket_; }

 private:
  absl::Status AwaitReady(const spind::Fd& listener);

  std::string socket_;
  pid_t child_ = 0;  // the daemon, or sudo
  spind::Fd lifeline_;
  spind::Fd daemon_;  // a pidfd
  bool abandoned_ = false;
};

}  // namespace spinctl
