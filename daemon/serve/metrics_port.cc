#include "daemon/serve/metrics_port.h"

#include <fmt/format.h>
#include <gnutls/x509.h>
#include <microhttpd.h>
#include <spdlog/spdlog.h>

#include "absl/strings/ascii.h"
#include "daemon/serve/tcp.h"

namespace spind {
namespace {

constexpr auto kFreshText = std::chrono::milliseconds(250);
constexpr unsigned kMaxConnections = 128;
constexpr unsigned kMaxConnectionsOfAddress = 16;
constexpr unsigned kIdleSeconds = 10;

// Returns the names in lower case. Wildcards are not expanded, so they match no monitor.
std::vector<std::string> DnsNamesIn(const gnutls_datum_t& der) {
  std::vector<std::string> names;
  gnutls_x509_crt_t certificate = nullptr;
  if (gnutls_x509_crt_init(&certificate) < 0) return names;
  int kind = gnutls_x509_crt_import(certificate, &der, GNUTLS_X509_FMT_DER);
  for (unsigned i = 0; kind >= 0; ++i) {
    std::array<char, 1024> name{};
    size_t size = name.size();
    kind = gnutls_x509_crt_get_subject_alt_name(certificate, i, name.data(), &size, nullptr);
    if (kind == GNUTLS_SAN_DNSNAME) names.push_back(absl::AsciiStrToLower({name.data(), size}));
  }
  gnutls_x509_crt_deinit(certificate);
  return names;
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsPort>> MetricsPort::Open(const Config& config,
                                                               TlsWatcher* watcher, Source source) {
  auto port = std::make_unique<MetricsPort>(config, std::move(source));
  auto socket = ListenOnTcp(*config.metrics);
  if (!socket.ok())
    return absl::InvalidArgumentError(MessageOf(socket.status()) +
                                      ". Choose another address with --metrics");
  port->socket_ = std::move(socket->front());
  if (config.metrics_need_certificate) port->tls_ = (port->watcher_ = watcher)->current();
  if (port->watcher_ == nullptr || !port->tls_.cert.empty()) RETURN_IF_ERROR(port->Start());
  if (port->watcher_ != nullptr)
    watcher->OnChange(std::bind_front(&MetricsPort::Restart, port.get()));
  return port;
}

MetricsPort::~MetricsPort() {
  if (watcher_ != nullptr) watcher_->OnChange(nullptr);
  if (server_ != nullptr) MHD_stop_daemon(server_);
}

absl::Status MetricsPort::Start() {
  const MHD_AccessHandlerCallback handle = [](void* self, MHD_Connection* connection,
                                              const char* path, const char* method, const char*,
                                              const char*, size_t*, void**) {
    auto [status, body] = static_cast<MetricsPort*>(self)->Answer(connection, method, path);
    MHD_Response* response =
        MHD_create_response_from_buffer(body.size(), body.data(), MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    const MHD_Result queued = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return queued;
  };
  // libmicrohttpd closes the descriptor that it is given, so we give it a copy.
  std::vector<MHD_OptionItem> options = {
      {MHD_OPTION_LISTEN_SOCKET, fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0)},
      {MHD_OPTION_CONNECTION_LIMIT, kMaxConnections},
      {MHD_OPTION_PER_IP_CONNECTION_LIMIT, kMaxConnectionsOfAddress},
      {MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds}};
  unsigned flags = MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL | MHD_USE_ITC;
  if (config_.metrics_need_certificate) {
    flags |= MHD_USE_TLS;
    options.insert(options.end(), {{MHD_OPTION_HTTPS_MEM_TRUST, 0, tls_.ca.data()},
                                   {MHD_OPTION_HTTPS_MEM_CERT, 0, tls_.cert.data()},
                                   {MHD_OPTION_HTTPS_MEM_KEY, 0, tls_.key.data()}});
  }
  options.push_back({MHD_OPTION_END});
  server_ = MHD_start_daemon(flags, 0, nullptr, nullptr, handle, this, MHD_OPTION_ARRAY,
                             options.data(), MHD_OPTION_END);
  return server_ != nullptr ? absl::OkStatus()
                            : absl::InternalError("cannot start the metrics server");
}

void MetricsPort::Restart(const TlsFolder& tls) {
  if (server_ != nullptr) MHD_stop_daemon(server_);
  tls_ = tls;
  if (const absl::Status started = Start(); !started.ok()) spdlog::error("{}", MessageOf(started));
}

bool MetricsPort::SeesEveryJob(MHD_Connection* connection) const {
  auto* session = static_cast<gnutls_session_t>(
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
  unsigned faults = 0;
  unsigned count = 0;
  const gnutls_datum_t* chain = gnutls_certificate_get_peers(session, &count);
  if (count == 0 || gnutls_certificate_verify_peers2(session, &faults) != 0 || faults != 0 ||
      watcher_->current().HasWithdrawn({chain[0].data, chain[0].data + chain[0].size}))
    return false;
  const std::vector<std::string> names = DnsNamesIn(chain[0]);
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    const auto monitor = config_.monitors.find(name);
    return monitor != config_.monitors.end() && monitor->second.front() == 0;
  });
}

std::pair<int, std::string> MetricsPort::Answer(MHD_Connection* connection, std::string_view method,
                                                std::string_view path) {
  if (config_.metrics_need_certificate && !SeesEveryJob(connection))
    return {MHD_HTTP_FORBIDDEN, "This needs the certificate of a monitor that may see all jobs.\n"};
  if (path != "/metrics" || (method != "GET" && method != "HEAD"))
    return {MHD_HTTP_NOT_FOUND, "There is only GET /metrics.\n"};
  if (Clock::now() - text_made_ > kFreshText) {
    auto text = source_();
    if (!text.ok()) return {MHD_HTTP_SERVICE_UNAVAILABLE, MessageOf(text.status()) + "\n"};
    text_ = *std::move(text);
    text_made_ = Clock::now();
  }
  return {MHD_HTTP_OK, text_};
}

}  // namespace spind
