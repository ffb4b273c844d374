#pragma once

#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/server_context.h>

#include "daemon/config/config.h"
#include "daemon/model/selection.h"
#include "daemon/serve/connections.h"
#include "daemon/serve/tls_watcher.h"

namespace spind {

struct Caller {
  Viewer viewer;
  std::string name;  // the rate limiter's key for this caller
  bool is_monitor = false;
  bool is_local_root = false;
};

// Identifies callers. On the TLS port it also turns unknown callers away from every service,
// including health and reflection. Any thread may call it.
class Authenticator : public grpc::AuthMetadataProcessor {
 public:
  // `tls` is null if there is no TLS port.
  Authenticator(const Config& config, const Connections& connections, const TlsWatcher* tls)
      : config_(config), connections_(connections), tls_(tls) {}

  const TlsWatcher* tls() const { return tls_; }

  absl::StatusOr<Caller> Identify(const grpc::ServerContext& context);

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* connection,
                       OutputMetadata* consumed, OutputMetadata* response) override;

 private:
  std::optional<Caller> MonitorOn(const grpc::AuthContext& connection) const;
  bool IsWithdrawn(const grpc::AuthContext& connection) const;
  absl::StatusOr<uid_t> Decode(const std::string& credential) const;

  const Config& config_;
  const Connections& connections_;
  const TlsWatcher* tls_;
  std::mutex mutex_;
  // MUNGE decodes a credential only once, so we remember its user until the call is served.
  std::map<std::string, std::pair<uid_t, Instant>> vouched_;
};

}  // namespace spind
