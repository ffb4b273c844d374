#include "daemon/serve/authenticator.h"

#include <fmt/format.h>
#include <grpc/grpc_security_constants.h>
#include <munge.h>

#include "absl/strings/ascii.h"

namespace spind {
namespace {

constexpr size_t kMaxVouched = 8192;
constexpr auto kKeepVouched = std::chrono::seconds(10);

Caller Person(uid_t uid) {
  return {.viewer = Viewer::User(uid), .name = fmt::format("user {}", uid)};
}

std::string CredentialIn(const std::multimap<grpc::string_ref, grpc::string_ref>& metadata) {
  const auto found = metadata.find(kMungeKey);
  return found == metadata.end() ? "" : std::string(found->second.data(), found->second.size());
}

}  // namespace

std::optional<Caller> Authenticator::MonitorOn(const grpc::AuthContext& connection) const {
  // A certificate gets this far only if the node's authority has signed it.
  for (const grpc::string_ref& name : connection.FindPropertyValues(GRPC_PEER_DNS_PROPERTY_NAME)) {
    const auto found = config_.monitors.find(absl::AsciiStrToLower({name.data(), name.size()}));
    if (found == config_.monitors.end() || IsWithdrawn(connection)) continue;
    return Caller{.viewer = Viewer::Users(found->second),
                  .name = "monitor " + found->first,
                  .is_monitor = true};
  }
  return std::nullopt;
}

bool Authenticator::IsWithdrawn(const grpc::AuthContext& connection) const {
  const auto shown = connection.FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  return !shown.empty() && tls_->current().HasWithdrawn({shown[0].data(), shown[0].size()});
}

absl::StatusOr<uid_t> Authenticator::Decode(const std::string& credential) const {
  if (!config_.munge || credential.empty()) {
    return absl::UnauthenticatedError(
        fmt::format("the daemon does not know who is calling. {} a certificate that its settings "
                    "name as a monitor's",
                    config_.munge ? "Ask from a machine where MUNGE runs, or with"
                                  : "It takes no MUNGE credentials: ask with"));
  }
  const std::unique_ptr<munge_ctx, void (*)(munge_ctx_t)> context(munge_ctx_create(),
                                                                  munge_ctx_destroy);
  if (!config_.munge_socket.empty())
    munge_ctx_set(context.get(), MUNGE_OPT_SOCKET, config_.munge_socket.c_str());
  void* bytes = nullptr;
  int length = 0;
  uid_t uid = -1;
  const munge_err_t error =
      munge_decode(credential.c_str(), context.get(), &bytes, &length, &uid, nullptr);
  const std::unique_ptr<char, void (*)(void*)> payload(static_cast<char*>(bytes), free);
  if (error != EMUNGE_SUCCESS) {
    return absl::UnauthenticatedError(
        fmt::format("MUNGE on the node refused the credential ({}). Check that munged runs there, "
                    "with your cluster's key and the right time",
                    munge_strerror(error)));
  }
  const std::string text(payload ? payload.get() : "", payload ? length : 0);
  if (text.starts_with(kMungePrefix) && tls_->current().IsFor(text.substr(kMungePrefix.size())))
    return uid;
  return absl::UnauthenticatedError(
      fmt::format("the MUNGE credential was not made for this node. Its payload must be '{}NAME', "
                  "with a name in the node's certificate",
                  kMungePrefix));
}

grpc::Status Authenticator::Process(const InputMetadata& metadata, grpc::AuthContext* connection,
                                    OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) {
  if (MonitorOn(*connection)) return grpc::Status::OK;
  const std::string credential = CredentialIn(metadata);
  const absl::StatusOr<uid_t> uid = Decode(credential);
  if (!uid.ok() && IsWithdrawn(*connection))
    return {grpc::StatusCode::UNAUTHENTICATED,
            "your certificate has been withdrawn. Ask the administrator for a new one"};
  if (!uid.ok()) return {grpc::StatusCode::UNAUTHENTICATED, MessageOf(uid.status())};
  const Instant now = Clock::now();
  const std::lock_guard lock(mutex_);
  if (vouched_.size() >= kMaxVouched) {
    std::erase_if(vouched_, [&](const auto& entry) {
      return now - entry.second.second > kKeepVouched || entry.second.first == *uid;
    });
  }
  vouched_[credential] = {*uid, now};
  return grpc::Status::OK;
}

absl::StatusOr<Caller> Authenticator::Identify(const grpc::ServerContext& context) {
  if (const auto fd = Connections::DescriptorOf(context.peer())) {
    // A descriptor is reused only after its connection has closed, and closing cancels the
    // connection's calls. So if the call is still live after the look-up, we found the right user.
    if (const auto user = connections_.UserOf(*fd); user && !context.IsCancelled()) {
      Caller caller = Person(*user);
      caller.is_local_root = *user == 0;
      return caller;
    }
  } else if (const auto connection = context.auth_context()) {
    if (auto monitor = MonitorOn(*connection)) return *monitor;
    const std::lock_guard lock(mutex_);
    if (const auto vouched = vouched_.extract(CredentialIn(context.client_metadata())))
      return Person(vouched.mapped().first);
  }
  return absl::UnauthenticatedError("the daemon cannot tell who is calling");
}

}  // namespace spind
