#pragma once

#include <string>

#include "lib/base/status.h"

namespace spind {

// ca.pem, cert.pem and key.pem.
struct TlsFolder {
  // Fails unless they are certificates, and the key is that of the node's.
  static absl::StatusOr<TlsFolder> Load(const std::string& path);
  bool operator==(const TlsFolder&) const = default;

  // Whether the node's certificate is for this name or address.
  bool IsFor(const std::string& host) const;

  std::string ca;
  std::string cert;
  std::string key;
};

}  // namespace spind
