// What a client and a daemon on another node agree on.
#pragma once

#include <string>

#include "lib/base/status.h"

namespace spind {

inline constexpr uint16_t kDefaultPort = 9517;
inline constexpr const char* kDefaultTlsFolder = "/etc/spind/tls";

// The metadata that carries a MUNGE credential. Its payload is the prefix and the name that the
// client called the node by, so that it is of no use at another node, or to another service.
inline constexpr const char* kMungeKey = "munge";
inline constexpr std::string_view kMungePrefix = "spind ";

// `spinctl run` sends this metadata with Record. It says that the target is not yet the command,
// and that what it does before its next exec is no part of the profile.
inline constexpr const char* kFromExecKey = "spind-from-exec";

struct HostPort {
  // HOST:PORT or [IPV6]:PORT. With a default port, just the host will do.
  static absl::StatusOr<HostPort> Parse(std::string_view text, uint16_t default_port = 0);
  std::string Text() const;
  bool operator==(const HostPort&) const = default;

  std::string host;
  uint16_t port = 0;
};

}  // namespace spind
