#pragma once

#include <memory>

#include "client/connection/route.h"

namespace grpc {
class ChannelCredentials;
}

namespace spinctl {

// What this user can prove to other nodes: a monitor's certificate, MUNGE, or both.
class Credentials {
 public:
  // Fails if the nodes' ca.pem is missing, or the user has no credential.
  static absl::StatusOr<Credentials> Load(const Route& route);

  const std::shared_ptr<grpc::ChannelCredentials>& tls() const { return tls_; }
  // Returns a credential for one call to that host. Empty if MUNGE does not run here.
  std::string MungeFor(const std::string& host) const;

 private:
  std::shared_ptr<grpc::ChannelCredentials> tls_;
  std::string munge_socket_;
  bool has_munge_ = true;
};

}  // namespace spinctl
