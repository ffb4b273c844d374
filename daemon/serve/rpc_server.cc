#include "daemon/serve/rpc_server.h"

#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/server_posix.h>
#include <spdlog/spdlog.h>

#include "absl/synchronization/mutex.h"

namespace spind {
namespace {

constexpr int kMaxRequestBytes = 64 << 10;
constexpr size_t kMaxIncomingBytes = 48 << 20;
constexpr int kMaxServingThreads = RateLimiter::kMaxOpenCalls + 1024;
constexpr int kMaxCallsOfConnection = 64;
constexpr int kHandshakeMs = 10'000;
constexpr int kShortestPingMs = 4'000;
constexpr int kPingMs = 120'000;
constexpr int kIdleMs = 300'000;
constexpr unsigned kCertificateCheckS = 1;
constexpr auto kGraceAtEnd = std::chrono::milliseconds(100);

}  // namespace

void InitGrpc() {
  // Anyone who can reach the port can make gRPC log errors, so we log them at debug level.
  gpr_set_log_function([](gpr_log_func_args* entry) {
    spdlog::debug("gRPC: {:?}", std::string_view(entry->message));
  });
  // We never shut gRPC down, because that sometimes takes ten seconds.
  grpc_init();
  // Debian's Abseil would keep a graph of all gRPC's locks, and search it whenever one is taken.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
}

std::shared_ptr<grpc::ServerCredentials> TlsCredentials(
    const TlsWatcher& watcher, const std::shared_ptr<Authenticator>& authenticator) {
  namespace tls = grpc::experimental;
  tls::TlsServerCredentialsOptions options(std::make_shared<tls::FileWatcherCertificateProvider>(
      watcher.identity_path(), watcher.identity_path(), watcher.authority_path(),
      kCertificateCheckS));
  options.watch_identity_key_cert_pairs();
  options.watch_root_certs();
  // Only monitors have certificates, so we do not require one. One that is shown must be valid.
  options.set_cert_request_type(GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  auto credentials = tls::TlsServerCredentials(options);
  credentials->SetAuthMetadataProcessor(authenticator);
  return credentials;
}

RpcServer::RpcServer(Backend& backend, Outbox& outbox,
                     const std::shared_ptr<grpc::ServerCredentials>& tls)
    : service_(backend), health_(service_) {
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // gRPC checks a request's size only after it has received all of it. This quota makes gRPC end
  // calls that take too much memory before then.
  builder.SetResourceQuota(
      grpc::ResourceQuota().SetMaxThreads(kMaxServingThreads).Resize(kMaxIncomingBytes));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsOfConnection);
  builder.RegisterService(&service_);
  builder.RegisterService(&health_);
  std::vector<decltype(outbox.Watcher())> watchers;
  watchers.push_back(outbox.Watcher());
  builder.experimental().SetInterceptorCreators(std::move(watchers));
  if (tls) {
    tls_acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, tls);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleMs);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMs);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                               kShortestPingMs);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMs);
  }
  server_ = builder.BuildAndStart();
}

RpcServer::~RpcServer() {
  if (server_) server_->Shutdown(std::chrono::system_clock::now() + kGraceAtEnd);
}

void RpcServer::Take(Fd connection) {
  if (!server_) return spdlog::error("cannot start a gRPC server, so a caller is turned away");
  if (!tls_acceptor_) return grpc::AddInsecureChannelFromFd(server_.get(), connection.Release());
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
  parameters.fd = connection.Release();
  tls_acceptor_->HandleNewConnection(&parameters);
}

}  // namespace spind
