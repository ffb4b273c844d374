#include "client/commands/profiled_run.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client/commands/progress.h"
#include "client/connection/connection.h"
#include "client/connection/private_daemon.h"

namespace spinctl {
namespace {

struct Recording {
  std::unique_ptr<PrivateDaemon> daemon;
  std::unique_ptr<Connection> connection;
};

// The daemon reads a pid in its own namespace. If ours differs, our pid may name another process.
absl::Status CheckNamespace(Connection& connection) {
  const auto status = connection.GetStatus();
  RETURN_IF_ERROR(status.status());
  struct stat own {};
  const bool same = stat("/proc/self/ns/pid", &own) != 0 || own.st_ino == status->pid_namespace();
  return same ? absl::OkStatus() : absl::NotFoundError("another PID namespace");
}

absl::StatusOr<Recording> StartRecording(const Options& options, pid_t pid) {
  spind::v1::RecordRequest request;
  request.mutable_target()->set_pid(pid);
  const std::string& socket = options.route.socket;
  auto connection = Connection::Open(options.route.SocketOrDefault());
  absl::Status status = connection.ok() ? CheckNamespace(**connection) : connection.status();
  if (status.ok()) status = (*connection)->StartRecording(request, /*from_exec=*/true);
  if (status.ok()) return Recording{nullptr, *std::move(connection)};
  if (!absl::IsUnavailable(status) && !absl::IsNotFound(status)) return status;
  if (!socket.empty()) {
    Say(fmt::format("no daemon that can see this command is on {}; starting a private one",
                    socket));
  }

  auto daemon = PrivateDaemon::Start(pid);
  RETURN_IF_ERROR(daemon.status());
  connection = Connection::Open((*daemon)->socket());
  RETURN_IF_ERROR(connection.status());
  RETURN_IF_ERROR((*connection)->StartRecording(request, /*from_exec=*/true));
  return Recording{*std::move(daemon), *std::move(connection)};
}

}  // namespace

ProfiledRun RunProfiled(const Options& options, const Surroundings& surroundings,
                        const std::function<void(const spind::v1::Profile&)>& on_profile) {
  const auto child = Child::Fork(options.command, surroundings);
  if (!child.ok()) return {W_EXITCODE(kOwnFailure, 0), child.status()};
  const auto recording = StartRecording(options, (*child)->pid());
  if (!recording.ok()) return {W_EXITCODE(kOwnFailure, 0), recording.status()};
  if (const int error = (*child)->Release(); error != 0) {
    return {W_EXITCODE(error == ENOENT ? kNotFound : kCannotRun, 0),
            spind::SystemError("cannot run " + options.command[0], error)};
  }
  const int status = (*child)->Wait();
  std::optional<Progress> progress("naming what was sampled");
  recording->connection->StopRecording();
  ProfiledRun run{status, recording->connection->AwaitRecording()};
  progress.reset();
  if (run.profile.ok() && on_profile) on_profile(*run.profile);
  return run;
}

}  // namespace spinctl
