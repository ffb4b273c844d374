#pragma once

#include <grpcpp/server.h>

#include "daemon/serve/health.h"
#include "daemon/serve/outbox.h"
#include "daemon/serve/service.h"

namespace spind {

// With health and reflection, and on the TLS port if there is one. Connections on the Unix socket
// are handed to it one by one.
absl::StatusOr<std::unique_ptr<grpc::Server>> StartRpcServer(
    const Config& config, Service& service, Health& health,
    const std::shared_ptr<Authenticator>& authenticator, const TlsWatcher* tls, Outbox& outbox);

}  // namespace spind
