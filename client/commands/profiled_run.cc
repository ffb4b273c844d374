#include "client/commands/profiled_run.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "absl/strings/ascii.h"
#include "client/commands/files_to_come.h"
#include "client/commands/progress.h"
#include "client/commands/signals.h"
#include "client/connection/connection.h"
#include "client/connection/private_daemon.h"
#include "client/views/findings.h"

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

absl::StatusOr<Recording> StartRecording(const Options& options,
                                         const spind::v1::RecordRequest& request) {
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

  auto daemon = PrivateDaemon::Start(static_cast<pid_t>(request.target().pid()));
  RETURN_IF_ERROR(daemon.status());
  connection = Connection::Open((*daemon)->socket());
  RETURN_IF_ERROR(connection.status());
  RETURN_IF_ERROR((*connection)->StartRecording(request, /*from_exec=*/true));
  return Recording{*std::move(daemon), *std::move(connection)};
}

// Until the command starts, a signal ends us, as it would have ended the command.
absl::StatusOr<Recording> StartUnlessSignalled(const Options& options,
                                               const spind::v1::RecordRequest& request) {
  const SignalWatch watch([](int number) { _exit(PassOn(W_EXITCODE(0, number))); });
  return StartRecording(options, request);
}

// A signal that ended the command may reach us a little later, and must not cost the profile. One
// that comes after that is from somebody who will not wait any longer.
absl::StatusOr<spind::v1::Profile> FinishUnlessSignalled(Connection& connection, int wait_status) {
  const auto deaf_until = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  const SignalWatch watch([=](int number) {
    if (!AsksToStop(number) || std::chrono::steady_clock::now() < deaf_until) return;
    Say("a signal came before the daemon had made the profile, so there is none");
    _exit(wait_status != 0 ? PassOn(wait_status) : kOwnFailure);
  });
  const Progress progress("naming what was sampled");
  connection.StopRecording();
  return connection.AwaitRecording();
}

}  // namespace

ProfiledRun RunProfiled(const Options& options, const Surroundings& surroundings,
                        const std::function<void(const spind::v1::Profile&)>& on_profile) {
  spind::v1::RecordRequest request;
  request.mutable_time()->Add(options.timed.begin(), options.timed.end());
  const auto child = [&] {
    const FilesToCome files(options.timed.empty() ? std::vector<std::string>() : options.command);
    for (const uint64_t address : files.addresses()) request.add_files_to_come(address);
    return Child::Fork(options.command, surroundings);
  }();
  if (!child.ok()) return {W_EXITCODE(kOwnFailure, 0), child.status()};
  request.mutable_target()->set_pid((*child)->pid());
  const auto recording = StartUnlessSignalled(options, request);
  if (!recording.ok()) return {W_EXITCODE(kOwnFailure, 0), recording.status()};
  // With --json, standard error is for the profile.
  if (!options.json) std::ranges::for_each(recording->connection->notes(), Say);
  if (const int error = (*child)->Release(); error != 0) {
    return {W_EXITCODE(error == ENOENT ? kNotFound : kCannotRun, 0),
            spind::SystemError("cannot run " + options.command[0], error)};
  }
  const int status = (*child)->Wait();
  if (recording->daemon) recording->daemon->Resume();
  ProfiledRun run{status, FinishUnlessSignalled(*recording->connection, status)};
  if (recording->daemon && !run.profile.ok()) recording->daemon->Abandon();
  // A profile's strings must be valid UTF-8.
  if (const std::string line = CommandLine(options.command);
      run.profile.ok() && std::ranges::all_of(line, absl::ascii_isascii))
    run.profile->set_started_as(line);
  if (run.profile.ok() && on_profile) on_profile(*run.profile);
  return run;
}

}  // namespace spinctl
