#pragma once

#include <ctime>
#include <string>

#include "lib/base/status.h"

namespace spind {

// ca.pem, cert.pem, key.pem, and withdrawn.pem if there is one.
struct TlsFolder {
  // Fails only if one of the three files cannot be read.
  static absl::StatusOr<TlsFolder> Read(const std::string& path);
  // Empty if there is no withdrawn.pem. One that cannot be read counts as damaged.
  static std::string ReadWithdrawn(const std::string& path);
  bool operator==(const TlsFolder&) const = default;

  // Fails unless the key fits cert.pem, and an authority in ca.pem vouches for that now. Returns
  // when that will stop. `path` is for errors.
  absl::StatusOr<std::time_t> Check(const std::string& path) const;

  // Whether the node's certificate is for this name or address.
  bool IsFor(const std::string& host) const;

  // Whether a certificate, in PEM or DER, has the key of one that was withdrawn. That is so of all
  // certificates if withdrawn.pem is damaged.
  bool HasWithdrawn(const std::string& certificate) const;

  std::string ca;
  std::string cert;
  std::string key;
  std::string withdrawn;
};

}  // namespace spind
