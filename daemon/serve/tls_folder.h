#pragma once

#include <string>

#include "lib/base/status.h"

namespace spind {

// ca.pem, cert.pem and key.pem.
struct TlsFolder {
  // Fails unless ca.pem and cert.pem hold certificates, and key.pem is the key of cert.pem.
  static absl::StatusOr<TlsFolder> Load(const std::string& path);
  bool operator==(const TlsFolder&) const = default;

  // Whether the node's certificate is for this name or address.
  bool IsFor(const std::string& host) const;

  std::string ca;
  std::string cert;
  std::string key;
};

}  // namespace spind
