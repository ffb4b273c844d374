#pragma once

#include <grpcpp/server_builder.h>

#include "daemon/serve/health.h"
#include "daemon/serve/outbox.h"
#include "daemon/serve/service.h"

namespace spind {

// Call it once, before anything else uses gRPC.
void InitGrpc();

std::shared_ptr<grpc::ServerCredentials> TlsCredentials(
    const TlsWatcher& watcher, const std::shared_ptr<Authenticator>& authenticator);

// A gRPC server with health and reflection. It listens nowhere, and is handed its connections.
class RpcServer {
 public:
  // With `tls`, the connections must speak TLS.
  RpcServer(Backend& backend, Outbox& outbox, const std::shared_ptr<grpc::ServerCredentials>& tls);
  // Waits for the calls that are being served.
  ~RpcServer();
  RpcServer(const RpcServer&) = delete;
  RpcServer& operator=(const RpcServer&) = delete;

  void Take(Fd connection);

 private:
  Service service_;
  Health health_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> tls_acceptor_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace spind
