#include "client/connection/credentials.h"

#include <fmt/format.h>
#include <grpc/support/log.h>
#include <grpcpp/security/credentials.h>
#include <munge.h>

#include "lib/base/fd.h"

namespace spinctl {

absl::StatusOr<Credentials> Credentials::Load(const Route& route) {
  constexpr size_t kMaxPemBytes = 1 << 20;
  const auto read = [&](const char* name) {
    return spind::ReadFile(route.tls_dir + "/" + name, kMaxPemBytes);
  };
  const auto authority = read("ca.pem");
  if (!authority.ok() || authority->find("BEGIN CERTIFICATE") == std::string::npos) {
    return absl::FailedPreconditionError(
        fmt::format("cannot check the nodes' certificates: {}. Name a folder that has your "
                    "cluster's ca.pem with --tls-dir",
                    authority.ok() ? route.tls_dir + "/ca.pem has no certificate"
                                   : spind::MessageOf(authority.status())));
  }
  // Silence gRPC's log, since each call returns its own error. Use the C library's resolver, since
  // that is how clusters find their nodes.
  gpr_set_log_function([](gpr_log_func_args* /*entry*/) {});
  setenv("GRPC_DNS_RESOLVER", "native", 0);
  grpc::SslCredentialsOptions options{*authority};
  const auto key = read("key.pem");
  const auto certificate = read("cert.pem");
  if (key.ok() && certificate.ok()) options = {*authority, *key, *certificate};

  Credentials credentials;
  credentials.tls_ = grpc::SslCredentials(options);
  credentials.munge_socket_ = route.munge_socket;
  credentials.has_munge_ = !credentials.MungeFor("").empty();
  if (credentials.has_munge_ || !options.pem_private_key.empty()) return credentials;
  return absl::UnauthenticatedError(
      fmt::format("you have no credential for other nodes: MUNGE does not answer here, and {} has "
                  "no cert.pem and key.pem "
                  "that you can read. Ask from a node of the cluster, or name a monitor's folder "
                  "with --tls-dir",
                  route.tls_dir));
}

std::string Credentials::MungeFor(const std::string& host) const {
  if (!has_munge_) return "";
  const std::unique_ptr<munge_ctx, void (*)(munge_ctx_t)> context(munge_ctx_create(),
                                                                  munge_ctx_destroy);
  if (!munge_socket_.empty()) munge_ctx_set(context.get(), MUNGE_OPT_SOCKET, munge_socket_.c_str());
  const std::string payload = std::string(spind::kMungePrefix) + host;
  char* made = nullptr;
  munge_encode(&made, context.get(), payload.data(), static_cast<int>(payload.size()));
  const std::unique_ptr<char, void (*)(void*)> owned(made, free);
  return made == nullptr ? "" : made;
}

}  // namespace spinctl
