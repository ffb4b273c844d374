#pragma once

#include <mutex>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "lib/base/fd.h"

namespace spind {

// The Unix socket. gRPC cannot say which user is at the other end of a connection. So this class
// accepts each connection and asks the kernel, before the connection goes to gRPC.
class Listener {
 public:
  // A path that starts with @ is in the abstract namespace. It forks, so call it before any thread
  // starts.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(const std::string& path);
  ~Listener();

  int fd() const { return socket_.get(); }

  // Returns an invalid descriptor if nobody is waiting, or the caller's user has too many
  // connections. It fails only if the daemon has no descriptor left; the caller then stays queued.
  absl::StatusOr<Fd> Accept();

  // Returns the user of the connection that currently has this descriptor. Any thread may call it.
  std::optional<uid_t> UserOf(int fd) const;
  void HangUp(int fd) const;

  // Takes the descriptor from gRPC's name for a peer. Returns nothing for a peer on the TLS port.
  static std::optional<int> DescriptorOf(const std::string& peer);

 private:
  bool HasRoomFor(uid_t user);

  Fd socket_;
  std::string file_;
  Fd alive_;  // when it closes, `remover_` removes the socket's file
  pid_t remover_ = 0;
  mutable std::mutex mutex_;
  absl::flat_hash_map<int, std::pair<uid_t, ino_t>> connections_;
};

}  // namespace spind
