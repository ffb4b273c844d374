// How the client and the daemon reach each other. A path that starts with @ is in the abstract
// namespace. On failure each function sets errno, and returns an invalid descriptor or nothing.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <optional>
#include <string>

#include "lib/base/fd.h"

namespace spind {

inline constexpr const char* kDefaultSocket = "/run/spind/spind.sock";

// What a private daemon writes to its lifeline once it serves. Anything else is an error message.
inline constexpr std::string_view kLifelineReady = "ready\n";

template <typename Use>
Fd WithUnixSocket(const std::string& path, Use use) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    errno = path.empty() ? ENOENT : ENAMETOOLONG;
    return {};
  }
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const socklen_t length = offsetof(sockaddr_un, sun_path) + path.size();
  if (fd.valid() && use(fd.get(), reinterpret_cast<const sockaddr*>(&address), length)) return fd;
  return {};
}

// The sockets do not block.
inline Fd ConnectTo(const std::string& path) {
  return WithUnixSocket(path, [](int fd, const sockaddr* address, socklen_t length) {
    return connect(fd, address, length) == 0;
  });
}

inline Fd ListenOn(const std::string& path) {
  return WithUnixSocket(path, [](int fd, const sockaddr* address, socklen_t length) {
    return bind(fd, address, length) == 0 && listen(fd, SOMAXCONN) == 0;
  });
}

inline std::optional<ucred> PeerOf(int fd) {
  ucred peer{};
  socklen_t length = sizeof(peer);
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) return std::nullopt;
  return peer;
}

}  // namespace spind
