#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <variant>

namespace spind {

// Where a connection comes from: a user on the Unix socket, or a host's address on the TLS port.
using Origin = std::variant<uid_t, std::string>;

// The open connections, by descriptor. gRPC cannot say which user is at the other end of one, nor
// limit their number, so we keep this table. Any thread may call it.
class Connections {
 public:
  // Returns false if the connection is past a limit, and must be closed.
  bool Add(int fd, const Origin& origin);
  std::set<Origin> OpenOrigins();

  // Returns the user of the connection that currently has this descriptor.
  std::optional<uid_t> UserOf(int fd) const;
  void HangUp(int fd) const;
  void HangUpAll() const;

  // Takes the descriptor from gRPC's name for a peer. Returns nothing for a peer on the TLS port.
  static std::optional<int> DescriptorOf(const std::string& peer);

 private:
  struct Connection {
    Origin origin;
    ino_t inode;
  };

  bool HasRoomFor(const Origin& origin) const;
  void ForgetClosed();

  mutable std::mutex mutex_;
  std::map<int, Connection> connections_;
};

}  // namespace spind
