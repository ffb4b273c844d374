#include "daemon/serve/connections.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "absl/strings/numbers.h"
#include "lib/base/fd.h"

namespace spind {
namespace {

constexpr int kMaxOfUser = 512;
constexpr int kMaxOfHost = 64;
constexpr int kMaxOfAllHosts = 1024;

ino_t InodeOf(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

// gRPC may close the descriptor at any moment, and its number may be reused. So we check a copy.
void ShutDown(int fd, ino_t inode) {
  const Fd held(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (InodeOf(held.get()) == inode) shutdown(held.get(), SHUT_RDWR);
}

}  // namespace

bool Connections::Add(int fd, const Origin& origin) {
  const std::lock_guard lock(mutex_);
  connections_.erase(fd);
  if (!HasRoomFor(origin)) ForgetClosed();
  if (!HasRoomFor(origin)) return false;
  connections_[fd] = {origin, InodeOf(fd)};
  return true;
}

bool Connections::HasRoomFor(const Origin& origin) const {
  int own = 0;
  int remote = 0;
  for (const auto& [fd, connection] : connections_) {
    own += connection.origin == origin ? 1 : 0;
    remote += std::holds_alternative<std::string>(connection.origin) ? 1 : 0;
  }
  if (const uid_t* user = std::get_if<uid_t>(&origin)) return *user == 0 || own < kMaxOfUser;
  return own < kMaxOfHost && remote < kMaxOfAllHosts;
}

// gRPC does not say when it closes a connection, so we have to look.
void Connections::ForgetClosed() {
  std::erase_if(connections_,
                [](const auto& entry) { return InodeOf(entry.first) != entry.second.inode; });
}

std::set<Origin> Connections::OpenOrigins() {
  const std::lock_guard lock(mutex_);
  ForgetClosed();
  std::set<Origin> origins;
  for (const auto& [fd, connection] : connections_) origins.insert(connection.origin);
  return origins;
}

std::optional<uid_t> Connections::UserOf(int fd) const {
  const std::lock_guard lock(mutex_);
  const auto found = connections_.find(fd);
  const uid_t* user =
      found == connections_.end() ? nullptr : std::get_if<uid_t>(&found->second.origin);
  return user == nullptr ? std::nullopt : std::optional(*user);
}

void Connections::HangUp(int fd) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = connections_.find(fd); found != connections_.end())
    ShutDown(fd, found->second.inode);
}

void Connections::HangUpAll() const {
  const std::lock_guard lock(mutex_);
  for (const auto& [fd, connection] : connections_) ShutDown(fd, connection.inode);
}

std::optional<int> Connections::DescriptorOf(const std::string& peer) {
  int fd = -1;
  return peer.starts_with("fd:") && absl::SimpleAtoi(peer.substr(3), &fd) ? std::optional(fd)
                                                                          : std::nullopt;
}

}  // namespace spind
