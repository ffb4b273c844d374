#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "daemon/serve/tls_folder.h"
#include "lib/base/fd.h"

namespace spind {

// Keeps the last contents of a TLS folder that were whole, so that files which are half replaced
// stop no service. Any thread may call.
class TlsWatcher {
 public:
  static absl::StatusOr<std::unique_ptr<TlsWatcher>> Start(const std::string& path);

  TlsFolder current() const;
  // Files in memory, for gRPC's own watcher. The first has the key and then the certificate.
  std::string identity_path() const { return identity_.ProcPath(); }
  std::string authority_path() const { return authority_.ProcPath(); }

  // It is called on the watcher's thread, until another or null is set.
  void OnChange(std::function<void(const TlsFolder&)> listener);

 private:
  void Take(const TlsFolder& folder);
  void Watch(const std::stop_token& stop, const std::string& path);

  mutable std::mutex mutex_;
  TlsFolder current_;
  Fd identity_;
  Fd authority_;
  std::mutex listener_mutex_;
  std::function<void(const TlsFolder&)> listener_;
  std::jthread thread_;
};

}  // namespace spind
