#include "daemon/serve/tcp.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/tcp.h>

namespace spind {

absl::StatusOr<std::vector<Fd>> ListenOnTcp(const HostPort& address) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (error != 0)
    return absl::NotFoundError(
        fmt::format("cannot find {}: {}", address.host, gai_strerror(error)));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(found, freeaddrinfo);
  std::vector<Fd> sockets;
  absl::Status failure;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    Fd fd(socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int yes = 1;
    setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    const int no = 0;
    setsockopt(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof(no));
    // Connections inherit these. The timeout ends a write to a caller that has stopped reading.
    const int timeout_ms = 20'000;
    setsockopt(fd.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof(timeout_ms));
    setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
    if (bind(fd.get(), one->ai_addr, one->ai_addrlen) == 0 && listen(fd.get(), SOMAXCONN) == 0) {
      sockets.push_back(std::move(fd));
    } else {
      failure = SystemError("cannot listen on " + address.Text());
    }
  }
  if (sockets.empty()) return failure;
  return sockets;
}

}  // namespace spind
