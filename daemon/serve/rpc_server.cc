#include "daemon/serve/rpc_server.h"

#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <spdlog/spdlog.h>

#include "absl/synchronization/mutex.h"

namespace spind {
namespace {

constexpr int kMaxRequestBytes = 64 << 10;
constexpr size_t kMaxIncomingBytes = 96 << 20;
constexpr int kMaxServingThreads = RateLimiter::kMaxOpenCalls + 1024;
constexpr int kMaxCallsOfConnection = 64;
constexpr int kHandshakeMs = 10'000;
constexpr int kShortestPingMs = 4'000;
constexpr int kPingMs = 120'000;
constexpr unsigned kCertificateCheckS = 1;

std::shared_ptr<grpc::ServerCredentials> TlsCredentials(const TlsWatcher& watcher) {
  namespace tls = grpc::experimental;
  tls::TlsServerCredentialsOptions options(std::make_shared<tls::FileWatcherCertificateProvider>(
      watcher.identity_path(), watcher.identity_path(), watcher.authority_path(),
      kCertificateCheckS));
  options.watch_identity_key_cert_pairs();
  options.watch_root_certs();
  // Only monitors have certificates, so we do not require one. One that is shown must be valid.
  options.set_cert_request_type(GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  return tls::TlsServerCredentials(options);
}

}  // namespace

absl::StatusOr<std::unique_ptr<grpc::Server>> StartRpcServer(
    const Config& config, Service& service, Health& health,
    const std::shared_ptr<Authenticator>& authenticator, const TlsWatcher* tls, Outbox& outbox) {
  // Anyone who can reach the port can make gRPC log errors, so we log them at debug level.
  gpr_set_log_function([](gpr_log_func_args* entry) {
    spdlog::debug("gRPC: {:?}", std::string_view(entry->message));
  });
  // We never shut gRPC down, because that sometimes takes ten seconds.
  grpc_init();
  // Debian's Abseil would keep a graph of all gRPC's locks, and search it whenever one is taken.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // gRPC checks a request's size only after it has received all of it. This quota makes gRPC end
  // calls that take too much memory before then.
  builder.SetResourceQuota(
      grpc::ResourceQuota().SetMaxThreads(kMaxServingThreads).Resize(kMaxIncomingBytes));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsOfConnection);
  builder.RegisterService(&service);
  builder.RegisterService(&health);
  std::vector<decltype(outbox.Watcher())> watchers;
  watchers.push_back(outbox.Watcher());
  builder.experimental().SetInterceptorCreators(std::move(watchers));
  if (config.listen) {
    const auto credentials = TlsCredentials(*tls);
    credentials->SetAuthMetadataProcessor(authenticator);
    builder.AddListeningPort(config.listen->Text(), credentials);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMs);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                               kShortestPingMs);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMs);
  }
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) {
    return absl::InternalError(
        !config.listen ? "cannot start the gRPC server"
                       : fmt::format("cannot listen on {}: it is in use, or is not this node's. "
                                     "Choose another address with --listen",
                                     config.listen->Text()));
  }
  return server;
}

}  // namespace spind
