// What a client and a daemon on another node agree on.
#pragma once

#include <string>

#include "lib/base/status.h"

namespace spind {

inline constexpr uint16_t kDefaultPort = 9517;
inline constexpr const char* kDefaultConfig = "/etc/spind/spind.toml";
inline constexpr const char* kDefaultTlsFolder = "/etc/spind/tls";

// The metadata key of a MUNGE credential. The credential's payload is the prefix followed by the
// name that the client used for the node. That makes it useless at another node or service.
inline constexpr const char* kMungeKey = "munge";
inline constexpr std::string_view kMungePrefix = "spind ";

// `spinctl run` sends this metadata with Record. It says that the target is not yet the command,
// and that what it does before its next exec is no part of the profile.
inline constexpr const char* kFromExecKey = "spind-from-exec";

struct HostPort {
  // Parses HOST:PORT or [IPV6]:PORT. If there is a default port, the host alone is enough.
  static absl::StatusOr<HostPort> Parse(std::string_view text, uint16_t default_port = 0);
  std::string Text() const;
  bool operator==(const HostPort&) const = default;

  std::string host;
  uint16_t port = 0;
};

}  // namespace spind
