#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client/commands/child.h"
#include "client/commands/output_file.h"
#include "client/commands/source.h"
#include "client/connection/private_daemon.h"
#include "client/input/profile_file.h"
#include "client/views/json.h"
#include "client/views/report.h"

namespace spinctl {
namespace {

// As env and timeout have them.
constexpr int kOwnFailure = 125;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

struct Recording {
  std::unique_ptr<PrivateDaemon> daemon;
  std::unique_ptr<Connection> connection;
};

// The daemon takes pids in its own namespace, where ours may name another process.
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
  auto connection = Connect(options);
  absl::Status status = connection.ok() ? CheckNamespace(**connection) : connection.status();
  if (status.ok()) status = (*connection)->StartRecording(request);
  if (status.ok()) return Recording{nullptr, *std::move(connection)};
  if (!absl::IsUnavailable(status) && !absl::IsNotFound(status)) return status;
  if (!options.socket.empty()) {
    Say(fmt::format("no daemon that can see this command is on {}; starting a private one",
                    options.socket));
  }

  auto daemon = PrivateDaemon::Start(pid);
  RETURN_IF_ERROR(daemon.status());
  connection = Connection::Open((*daemon)->socket());
  RETURN_IF_ERROR(connection.status());
  RETURN_IF_ERROR((*connection)->StartRecording(request));
  return Recording{*std::move(daemon), *std::move(connection)};
}

absl::Status Conclude(const Options& options, Connection& connection) {
  connection.StopRecording();
  const auto profile = connection.AwaitRecording();
  RETURN_IF_ERROR(profile.status());
  absl::Status saved;
  if (!options.output.empty()) saved = WriteWhole(options.output, EncodeProfile(*profile));
  const std::string text =
      options.json ? JsonView(*profile) : "\n" + ReportView(*profile, Screen::Of(STDERR_FILENO));
  std::fputs(text.c_str(), stderr);
  return saved;
}

int Fail(const absl::Status& status, int exit_code) {
  Say(spind::MessageOf(status));
  return W_EXITCODE(exit_code, 0);
}

// Returns a wait status.
int Supervise(const Options& options) {
  if (!options.output.empty()) {
    if (const auto status = CheckWritable(options.output); !status.ok())
      return Fail(status, kOwnFailure);
  }
  const auto child = Child::Fork(options.command);
  if (!child.ok()) return Fail(child.status(), kOwnFailure);
  const auto recording = StartRecording(options, (*child)->pid());
  if (!recording.ok()) return Fail(recording.status(), kOwnFailure);
  if (const int error = (*child)->Release(); error != 0) {
    return Fail(spind::SystemError("cannot run " + options.command[0], error),
                error == ENOENT ? kNotFound : kCannotRun);
  }
  const int status = (*child)->Wait();
  const absl::Status concluded = Conclude(options, *recording->connection);
  if (concluded.ok()) return status;
  const int failure = Fail(concluded, kOwnFailure);
  return status != 0 ? status : failure;
}

}  // namespace

int Run(const Options& options) { return PassOn(Supervise(options)); }

}  // namespace spinctl
