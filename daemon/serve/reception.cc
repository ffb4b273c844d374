#include "daemon/serve/reception.h"

#include <netdb.h>
#include <spdlog/spdlog.h>

#include "lib/base/unix_socket.h"

namespace spind {
namespace {

constexpr auto kSweepPeriod = std::chrono::seconds(5);
constexpr auto kGraceAtExit = std::chrono::milliseconds(500);
constexpr int kMaxRetiringThreads = 16;
// Each server has a thread, and outlasts its last connection by a sweep.
constexpr size_t kMaxServers = 256;

std::optional<Origin> OriginOf(const Fd& connection, const sockaddr* address, socklen_t length) {
  if (address->sa_family == AF_UNIX) {
    const std::optional<ucred> peer = PeerOf(connection.get());
    return peer ? std::optional<Origin>(peer->uid) : std::nullopt;
  }
  std::array<char, NI_MAXHOST> host{};
  if (getnameinfo(address, length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) != 0)
    return std::nullopt;
  return std::string(host.data());
}

// gRPC aborts if it cannot get a descriptor for itself, so we take no caller unless some are spare.
// Sets errno if they are not.
bool HasSpareDescriptors(int any) {
  std::array<Fd, 16> spare;
  return std::ranges::all_of(
      spare, [&](Fd& one) { return (one = Fd(fcntl(any, F_DUPFD_CLOEXEC, 0))).valid(); });
}

}  // namespace

Reception::Reception(Doors doors, Connections& connections, Backend& backend)
    : doors_(std::move(doors)),
      connections_(connections),
      backend_(backend),
      outbox_(connections),
      retiring_(loop_, kMaxRetiringThreads) {
  Watch(doors_.unix_socket);
  for (const int socket : doors_.tls_sockets) Watch(socket);
  Sweep();
  thread_ = std::thread([this] { loop_.Run(); });
}

Reception::~Reception() {
  loop_.mailbox()->Post([this] { loop_.Stop(); });
  thread_.join();
  for (auto& [origin, server] : servers_) Retire(std::move(server));
  // No call may outlive the backend. One that is writing to a full socket ends only if we hang up.
  const Instant deadline = Clock::now() + kGraceAtExit;
  while (retiring_count_ > 0) {
    if (Clock::now() > deadline) connections_.HangUpAll();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void Reception::Watch(int socket) {
  loop_.Watch(socket, [this, socket] { Accept(socket); });
}

void Reception::Accept(int socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof(storage);
  Fd connection(HasSpareDescriptors(socket)
                    ? accept4(socket, address, &length, SOCK_CLOEXEC | SOCK_NONBLOCK)
                    : -1);
  if (!connection.valid() && (errno == EMFILE || errno == ENFILE)) {
    // The socket stays readable, so we stop watching it for a second. Otherwise the loop would
    // spin.
    spdlog::warn("{}. Raise the limit on open files; trying again in a second",
                 MessageOf(SystemError("cannot accept a caller")));
    loop_.Unwatch(socket);
    return loop_.After(std::chrono::seconds(1), [this, socket] { Watch(socket); });
  }
  if (!connection.valid()) return;
  const std::optional<Origin> origin = OriginOf(connection, address, length);
  const bool local = socket == doors_.unix_socket;
  const bool full = servers_.size() + retiring_count_ >= kMaxServers;
  if (!origin || (full && !local && !servers_.contains(*origin)) ||
      !connections_.Add(connection.get(), *origin)) {
    return;
  }
  std::unique_ptr<RpcServer>& server = servers_[*origin];
  if (!server) {
    server = std::make_unique<RpcServer>(backend_, outbox_, local ? nullptr : doors_.tls);
  }
  server->Take(std::move(connection));
}

void Reception::Sweep() {
  outbox_.Sweep(Clock::now());
  const std::set<Origin> connected = connections_.OpenOrigins();
  for (auto entry = servers_.begin(); entry != servers_.end();) {
    const auto here = entry++;
    if (!connected.contains(here->first)) Retire(std::move(servers_.extract(here).mapped()));
  }
  loop_.After(kSweepPeriod, [this] { Sweep(); });
}

void Reception::Retire(std::unique_ptr<RpcServer> server) {
  ++retiring_count_;
  retiring_.Run([this, ending = std::move(server)]() mutable {
    ending = nullptr;
    --retiring_count_;
  });
}

}  // namespace spind
