#include "client/connection/private_daemon.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <random>
#include <vector>

#include "lib/base/standard_streams.h"
#include "lib/base/unix_socket.h"

namespace spinctl {
namespace {

constexpr int kExitTimeoutMs = 30'000;

spind::Fd OpenPidfd(pid_t pid) {
  return spind::Fd(static_cast<int>(syscall(__NR_pidfd_open, pid, 0)));
}

bool AwaitReadable(const spind::Fd& fd, int timeout_ms) {
  pollfd waiting{fd.get(), POLLIN, 0};
  return fd.valid() && poll(&waiting, 1, timeout_ms) > 0;
}

std::string FindDaemon() {
  std::error_code ignored;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  for (const auto& path : {folder / "spind", folder.parent_path() / "sbin/spind"}) {
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return "spind";
}

// The child gets /dev/null, so that it cannot read the command's input. sudo asks for a password on
// the terminal itself.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDERR_FILENO);  // even a placeholder
  for (const int fd : spind::FurtherDescriptors()) posix_spawn_file_actions_addclose(&actions, fd);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return spind::SystemError("cannot run " + words[0], error);
  return child;
}

absl::Status NoPrivileges(std::string_view cause) {
  return absl::PermissionDeniedError(fmt::format(
      "no daemon is running, and starting one needs root: {}. Run spinctl as root, or ask your "
      "administrator to run spind on this node",
      cause));
}

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::Start(pid_t scope) {
  auto daemon = std::make_unique<PrivateDaemon>();
  std::random_device random;
  daemon->socket_ = fmt::format("@spind-{:08x}{:08x}", random(), random());
  const std::string lifeline = daemon->socket_ + "-lifeline";
  const spind::Fd listener = spind::ListenOn(lifeline);
  if (!listener.valid()) return spind::SystemError("cannot make a socket for a private daemon");

  std::vector<std::string> words = {FindDaemon(), "--scope-pid",   std::to_string(scope),
                                    "--socket",   daemon->socket_, "--lifeline",
                                    lifeline};
  const bool root = geteuid() == 0;
  if (!root) {
    words.insert(words.begin(),
                 {"sudo", "-p", "spinctl needs root to start its daemon. Password for %p: ", "--"});
  }
  const auto child = Spawn(std::move(words));
  if (!child.ok() && !root) return NoPrivileges(spind::MessageOf(child.status()));
  if (!child.ok()) {
    return absl::NotFoundError(spind::MessageOf(child.status()) +
                               ". Install it beside spinctl, or on the PATH");
  }
  daemon->child_ = *child;
  RETURN_IF_ERROR(daemon->AwaitReady(listener));
  return daemon;
}

absl::Status PrivateDaemon::AwaitReady(const spind::Fd& listener) {
  // The daemon connects before sudo ends. Anyone else can connect too, so we accept only root.
  const spind::Fd child = OpenPidfd(child_);
  while (!lifeline_.valid()) {
    std::array<pollfd, 2> waiting = {pollfd{listener.get(), POLLIN, 0},
                                     pollfd{child.get(), POLLIN, 0}};
    if (poll(waiting.data(), waiting.size(), -1) < 0) continue;
    spind::Fd connection(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (const auto peer = spind::PeerOf(connection.get()); peer && peer->uid == 0) {
      lifeline_ = std::move(connection);
    } else if (!peer && waiting[1].revents != 0) {
      if (geteuid() != 0) return NoPrivileges("sudo did not allow it");
      return absl::InternalError("spind ended at once. Run `spind --verbose` to see why");
    }
  }
  std::string news = lifeline_.Read(spind::kLifelineReady.size()).value_or("");
  if (news != spind::kLifelineReady) {
    constexpr size_t kMaxMessageBytes = 4096;
    news += lifeline_.Read(kMaxMessageBytes).value_or("");
    return absl::FailedPreconditionError(
        news.empty() ? "spind died while starting. Run `spind --verbose` to see why" : news);
  }
  if (const auto peer = spind::PeerOf(spind::ConnectTo(socket_).get()))
    daemon_ = OpenPidfd(peer->pid);
  return absl::OkStatus();
}

void PrivateDaemon::Resume() const {
  syscall(__NR_pidfd_send_signal, daemon_.get(), SIGCONT, nullptr, 0);
}

PrivateDaemon::~PrivateDaemon() {
  const bool started = daemon_.valid();
  lifeline_ = {};
  const bool gone = !started || AwaitReadable(daemon_, abandoned_ ? 0 : kExitTimeoutMs);
  if (child_ != 0) waitpid(child_, nullptr, gone ? 0 : WNOHANG);
}

}  // namespace spinctl
