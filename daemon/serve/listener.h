#pragma once

#include <mutex>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "lib/base/fd.h"

namespace spind {

// The Unix socket. gRPC cannot say which user is at the other end of one, so connections are
// accepted here, where the kernel can, and then handed over.
class Listener {
 public:
  // A path that starts with @ is in the abstract namespace. It forks, so call it before any thread
  // starts.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(const std::string& path);
  ~Listener();

  int fd() const { return socket_.get(); }

  // Invalid if nobody is waiting, or that user has too many connections. It is an error only if
  // the daemon has no descriptor left; the caller then stays in the queue.
  absl::StatusOr<Fd> Accept();

  // Who is behind the connection that has this descriptor now. Any thread may call.
  std::optional<uid_t> UserOf(int fd) const;
  void HangUp(int fd) const;

  // From gRPC's name for a peer. Nothing for one on the TLS port.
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
