#include "client/connection/connection.h"

#include <fmt/format.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/grpcpp.h>

#include <stop_token>

#include "lib/base/unix_socket.h"
#include "lib/profile/profile_file.h"
#include "spind/v1/service.grpc.pb.h"

namespace spinctl {

namespace v1 = spind::v1;

namespace {

constexpr int kMaxAnswerBytes = 256 << 20;
constexpr auto kStatusTimeout = std::chrono::seconds(10);
constexpr auto kQueryTimeout = std::chrono::seconds(60);

constexpr int kPingMs = 5000;

absl::Status Unsound() {
  return absl::DataLossError("the daemon's answer makes no sense. Check that it is spind");
}

// Rewords gRPC's error, which mostly describes gRPC's own channels.
std::string WhyUnreachable(const std::string& details) {
  const auto has = [&](const char* words) { return details.find(words) != std::string::npos; };
  if (has("Connection refused"))
    return "nothing listens there. Check that spind runs with --listen";
  if (has("DNS resolution")) return "no such host is known. Check its name";
  if (has("not in peer certificate"))
    return "its certificate is for another name. Call it by one of those";
  if (has("andshake"))
    return "the TLS handshake failed. Check that both sides have one authority's certificates, and "
           "that they have not expired";
  if (has("No route") || has("unreachable")) return "there is no route to it. Check that it is up";
  return "it closed the connection. Check that spind is running there, and that its authority "
         "signed your certificate";
}

}  // namespace

struct Connection::State {
  absl::Status Explain(const grpc::Status& status) const {
    const auto code = static_cast<absl::StatusCode>(status.error_code());
    if (remote && code == absl::StatusCode::kUnavailable)
      return absl::AbortedError(WhyUnreachable(status.error_message()));
    if (remote && code == absl::StatusCode::kDeadlineExceeded)
      return {code,
              fmt::format("it gave no answer in {:g} s. Check that it is up, or raise --timeout",
                          remote->timeout.count())};
    if (code == absl::StatusCode::kUnavailable) {
      return absl::AbortedError(fmt::format(
          "lost the daemon at {}. Check that spind is running there, and see its log", socket));
    }
    if (code == absl::StatusCode::kDeadlineExceeded) {
      return {code, fmt::format("the daemon at {} does not answer. Check that it is spind, and "
                                "that it is not stopped",
                                socket)};
    }
    return {code, status.error_message()};
  }

  // A stream gets no `timeout`.
  void Prepare(grpc::ClientContext& context, std::optional<std::chrono::seconds> timeout) const {
    if (timeout) {
      context.set_deadline(std::chrono::system_clock::now() +
                           std::chrono::duration_cast<std::chrono::milliseconds>(
                               remote ? remote->timeout : *timeout));
    }
    const std::string credential = remote ? remote->credentials.MungeFor(remote->host) : "";
    if (!credential.empty()) context.AddMetadata(spind::kMungeKey, credential);
  }

  struct Remote {
    std::string host;
    Credentials credentials;
    std::chrono::duration<double> timeout;
  };

  std::string socket;
  std::optional<Remote> remote;
  std::unique_ptr<v1::Spind::Stub> stub;
  std::unique_ptr<grpc::ClientContext> recording_context;
  std::unique_ptr<grpc::ClientReader<v1::RecordResponse>> recording;
  uint64_t recording_id = 0;
  std::stop_source interrupted;
};

Connection::Connection(std::unique_ptr<State> state) : state_(std::move(state)) {}
Connection::~Connection() = default;

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(const std::string& socket) {
  spind::Fd fd = spind::ConnectTo(socket);
  if (!fd.valid() && (errno == ENOENT || errno == ECONNREFUSED)) {
    const bool is_service =
        socket == spind::kDefaultSocket && access(spind::kDefaultConfig, F_OK) == 0;
    return absl::UnavailableError(fmt::format(
        "no daemon is listening on {}. Start one with `sudo {}spind`, name another with --socket, "
        "or use `spinctl run -- CMD`, which needs none",
        socket, is_service ? "systemctl start " : ""));
  }
  if (!fd.valid()) {
    return absl::FailedPreconditionError(
        fmt::format("{}. Check the path and its permissions, or name another with --socket",
                    spind::MessageOf(spind::SystemError("cannot connect to " + socket))));
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxAnswerBytes);
  auto state = std::make_unique<State>();
  state->socket = socket;
  state->stub =
      v1::Spind::NewStub(grpc::CreateCustomInsecureChannelFromFd("spind", fd.Release(), arguments));
  return std::unique_ptr<Connection>(new Connection(std::move(state)));
}

std::unique_ptr<Connection> Connection::Dial(const spind::HostPort& address,
                                             const Credentials& credentials, double timeout_s) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxAnswerBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // These let a stream notice that a node has died, and a live view notice that it is back.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, static_cast<int>(timeout_s * 1000) + kPingMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kPingMs);
  auto state = std::make_unique<State>();
  state->remote = {address.host, credentials, std::chrono::duration<double>(timeout_s)};
  state->stub = v1::Spind::NewStub(
      grpc::CreateCustomChannel("dns:///" + address.Text(), credentials.tls(), arguments));
  return std::unique_ptr<Connection>(new Connection(std::move(state)));
}

absl::StatusOr<v1::Status> Connection::GetStatus() {
  grpc::ClientContext context;
  state_->Prepare(context, kStatusTimeout);
  v1::Status status;
  RETURN_IF_ERROR(state_->Explain(state_->stub->GetStatus(&context, {}, &status)));
  return status;
}

absl::StatusOr<v1::Profile> Connection::GetProfile(const v1::GetProfileRequest& request) {
  grpc::ClientContext context;
  state_->Prepare(context, kQueryTimeout);
  const std::stop_callback cancel(state_->interrupted.get_token(), [&] { context.TryCancel(); });
  v1::Profile profile;
  RETURN_IF_ERROR(state_->Explain(state_->stub->GetProfile(&context, request, &profile)));
  if (!spind::IsSound(profile)) return Unsound();
  if (profile.job().step() != request.target().step())
    return absl::UnimplementedError(
        "the daemon is too old for --step. Upgrade it, or leave that out");
  return profile;
}

absl::StatusOr<v1::JobList> Connection::ListJobs(const v1::ListJobsRequest& request) {
  grpc::ClientContext context;
  state_->Prepare(context, kQueryTimeout);
  v1::JobList list;
  RETURN_IF_ERROR(state_->Explain(state_->stub->ListJobs(&context, request, &list)));
  return list;
}

void Connection::Interrupt() { state_->interrupted.request_stop(); }

absl::Status Connection::Watch(const v1::WatchRequest& request,
                               const std::function<bool(const v1::Profile&)>& on_profile) {
  // A stream has no deadline, so we first check that the daemon is not stuck.
  RETURN_IF_ERROR(GetStatus().status());
  grpc::ClientContext context;
  state_->Prepare(context, std::nullopt);
  const auto stream = state_->stub->Watch(&context, request);
  for (v1::Profile profile; stream->Read(&profile);) {
    const bool sound = spind::IsSound(profile);
    if (sound && on_profile(profile)) continue;
    context.TryCancel();
    return sound ? absl::OkStatus() : Unsound();
  }
  return state_->Explain(stream->Finish());
}

absl::Status Connection::StartRecording(const v1::RecordRequest& request, bool from_exec) {
  RETURN_IF_ERROR(GetStatus().status());
  state_->recording = nullptr;
  state_->recording_context = std::make_unique<grpc::ClientContext>();
  state_->Prepare(*state_->recording_context, std::nullopt);
  if (from_exec) state_->recording_context->AddMetadata(spind::kFromExecKey, "1");
  state_->recording = state_->stub->Record(state_->recording_context.get(), request);
  v1::RecordResponse response;
  if (!state_->recording->Read(&response)) return state_->Explain(state_->recording->Finish());
  state_->recording_id = response.recording_id();
  notes_.assign(response.notes().begin(), response.notes().end());
  return absl::OkStatus();
}

void Connection::StopRecording() {
  grpc::ClientContext context;
  state_->Prepare(context, kStatusTimeout);
  v1::StopRecordingRequest request;
  request.set_recording_id(state_->recording_id);
  v1::StopRecordingResponse response;
  const grpc::Status status = state_->stub->StopRecording(&context, request, &response);
  if (status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED)
    state_->recording_context->TryCancel();
}

absl::StatusOr<v1::Profile> Connection::AwaitRecording() {
  v1::RecordResponse response;
  if (state_->recording->Read(&response)) {
    if (!spind::IsSound(response.profile())) return Unsound();
    return std::move(*response.mutable_profile());
  }
  const grpc::Status status = state_->recording->Finish();
  const bool gave_up = status.ok() || status.error_code() == grpc::StatusCode::CANCELLED;
  return state_->Explain(gave_up ? grpc::Status(grpc::StatusCode::UNAVAILABLE, "") : status);
}

}  // namespace spinctl
