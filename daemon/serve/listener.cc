#include "daemon/serve/listener.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>

#include "proto/common/unix_socket.h"

namespace spind {
namespace {

constexpr int kMaxConnectionsOfUser = 512;

ino_t InodeOf(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

// A daemon that was killed leaves its socket behind. Nothing else is ever removed.
absl::Status ClearPath(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return absl::OkStatus();
  if (!S_ISSOCK(status.st_mode)) {
    return absl::AlreadyExistsError(
        fmt::format("{} exists and is not a socket. Choose another path with --socket", path));
  }
  if (ConnectTo(path).valid() || errno != ECONNREFUSED) {
    return absl::AlreadyExistsError(fmt::format(
        "another daemon is listening on {}. Stop it, or choose another path with --socket", path));
  }
  unlink(path.c_str());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(const std::string& path) {
  const bool is_file = !path.starts_with('@');
  if (is_file) {
    const std::string folder = std::filesystem::path(path).parent_path();
    if (!folder.empty() && mkdir(folder.c_str(), 0755) == 0) chmod(folder.c_str(), 0755);
    RETURN_IF_ERROR(ClearPath(path));
  }
  auto listener = std::make_unique<Listener>();
  // Anyone may connect: what they may see is decided for each request.
  const mode_t mask = umask(0111);
  listener->socket_ = ListenOn(path);
  const int error = errno;
  umask(mask);
  if (!listener->socket_.valid()) {
    return absl::InvalidArgumentError(
        fmt::format("{}. Choose another path with --socket",
                    MessageOf(SystemError("cannot listen on " + path, error))));
  }
  if (is_file) listener->file_ = path;
  return listener;
}

Listener::~Listener() {
  if (!file_.empty()) unlink(file_.c_str());
}

Fd Listener::Accept() {
  Fd connection(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  const std::optional<ucred> peer = PeerOf(connection.get());
  if (!peer) return {};
  const std::lock_guard lock(mutex_);
  connections_.erase(connection.get());
  if (peer->uid != 0 && !HasRoomFor(peer->uid)) return {};
  connections_[connection.get()] = {peer->uid, InodeOf(connection.get())};
  return connection;
}

// gRPC does not say when it closes one.
bool Listener::HasRoomFor(uid_t user) {
  const auto own = [&](const auto& entry) { return entry.second.first == user; };
  const auto has_room = [&] {
    return std::count_if(connections_.begin(), connections_.end(), own) < kMaxConnectionsOfUser;
  };
  if (has_room()) return true;
  absl::erase_if(connections_, [&](const auto& entry) {
    return own(entry) && InodeOf(entry.first) != entry.second.second;
  });
  return has_room();
}

std::optional<uid_t> Listener::UserOf(int fd) const {
  const std::lock_guard lock(mutex_);
  const auto found = connections_.find(fd);
  return found == connections_.end() ? std::nullopt : std::optional(found->second.first);
}

}  // namespace spind
