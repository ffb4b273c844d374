#include "daemon/serve/listener.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <filesystem>

#include "lib/base/standard_streams.h"
#include "lib/base/unix_socket.h"

namespace spind {
namespace {

// Removes a dead socket, such as a power failure leaves. It never removes anything else.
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

// Forks a process that waits for the daemon to end in any way, and then removes the socket's file.
// That process holds the socket open until then, so no other daemon can have taken the path.
Fd RemoveWhenClosed(const std::string& path, const Fd& socket, pid_t& remover) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  const Fd theirs(ends[0]);
  struct stat own {};
  lstat(path.c_str(), &own);
  if ((remover = fork()) != 0) return Fd(ends[1]);

  setsid();
  prctl(PR_SET_NAME, "spind-cleaner");
  dup2(theirs.get(), STDIN_FILENO);
  dup2(socket.get(), STDOUT_FILENO);
  for (const int fd : FurtherDescriptors()) close(fd);
  close(STDERR_FILENO);
  for (char byte = 0; read(STDIN_FILENO, &byte, 1) != 0;) continue;
  if (struct stat now{}; lstat(path.c_str(), &now) == 0 && now.st_ino == own.st_ino)
    unlink(path.c_str());
  _exit(0);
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
  if (is_file) listener->alive_ = RemoveWhenClosed(path, listener->socket_, listener->remover_);
  if (is_file && listener->remover_ <= 0) {
    unlink(path.c_str());
    return SystemError("cannot start a process");
  }
  listener->file_ = path;
  return listener;
}

Listener::~Listener() {
  if (remover_ <= 0) return;
  // We remove the file ourselves, in case the remover has been killed.
  unlink(file_.c_str());
  alive_ = {};
  waitpid(remover_, nullptr, 0);
}

}  // namespace spind
