#pragma once

#include <grpcpp/server.h>

#include "daemon/serve/health.h"
#include "daemon/serve/outbox.h"
#include "daemon/serve/service.h"

namespace spind {

// Starts the server with health and reflection, and on the TLS port if there is one. The caller
// must hand it each connection from the Unix socket.
absl::StatusOr<std::unique_ptr<grpc::Server>> StartRpcServer(
    const Config& config, Service& service, Health& health,
    const std::shared_ptr<Authenticator>& authenticator, const TlsWatcher* tls, Outbox& outbox);

}  // namespace spind
