#pragma once

#include <functional>

#include "daemon/base/types.h"
#include "daemon/config/config.h"
#include "daemon/serve/tls_watcher.h"

struct MHD_Connection;  // NOLINT(readability-identifier-naming): libmicrohttpd's
struct MHD_Daemon;      // NOLINT(readability-identifier-naming)

namespace spind {

// Serves /metrics on a thread of its own.
class MetricsPort {
 public:
  using Source = std::function<absl::StatusOr<std::string>()>;

  static absl::StatusOr<std::unique_ptr<MetricsPort>> Open(const Config& config,
                                                           TlsWatcher* watcher, Source source);
  MetricsPort(const Config& config, Source source) : config_(config), source_(std::move(source)) {}
  ~MetricsPort();

 private:
  absl::Status Start();
  void Restart(const TlsFolder& tls);
  bool SeesEveryJob(MHD_Connection* connection) const;
  // An HTTP status and a body.
  std::pair<int, std::string> Answer(MHD_Connection* connection, std::string_view method,
                                     std::string_view path);

  const Config& config_;
  Source source_;
  Fd socket_;
  TlsWatcher* watcher_ = nullptr;
  TlsFolder tls_;
  MHD_Daemon* server_ = nullptr;
  // We cache the text, so that frequent scrapes do not load the event loop.
  std::string text_;
  Instant text_made_;
};

}  // namespace spind
