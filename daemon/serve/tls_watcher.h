#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "daemon/serve/tls_folder.h"
#include "lib/base/fd.h"
#include "spind/v1/queries.pb.h"

namespace spind {

// Watches a TLS folder and keeps its last valid contents, so that half-replaced files stop no
// service. Until there are any, it has empty ones. Any thread may call it.
class TlsWatcher {
 public:
  explicit TlsWatcher(std::string path);

  TlsFolder current() const;
  void Describe(v1::Status& status) const;
  // Paths of in-memory files, for gRPC's own watcher. The identity is the key and then the
  // certificate.
  std::string identity_path() const { return identity_.ProcPath(); }
  std::string authority_path() const { return authority_.ProcPath(); }

  // The listener runs on the watcher's thread. Setting another listener, or null, replaces it.
  void OnChange(std::function<void(const TlsFolder&)> listener);

 private:
  // Returns whether it has taken new certificates.
  bool Look();
  void Watch(const std::stop_token& stop);

  const std::string path_;
  TlsFolder checked_;  // the last contents that were valid
  mutable std::mutex mutex_;
  TlsFolder current_;
  std::time_t expires_ = 0;
  absl::Status problem_;
  Fd identity_;
  Fd authority_;
  std::mutex listener_mutex_;
  std::function<void(const TlsFolder&)> listener_;
  std::jthread thread_;
};

}  // namespace spind
