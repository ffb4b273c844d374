#pragma once

#include <map>
#include <optional>

#include "daemon/config/options.h"
#include "lib/base/remote.h"
#include "lib/base/unix_socket.h"

namespace spind {

// deploy/spind.toml says what each setting is for.
struct Config {
  EngineOptions engine;
  std::string socket = kDefaultSocket;
  std::string state_dir;
  double keep_days = 30;
  double keep_mb = 1024;
  std::optional<HostPort> listen;
  std::string tls_dir = kDefaultTlsFolder;
  bool munge = true;
  std::string munge_socket;
  std::optional<HostPort> metrics;
  bool metrics_need_certificate = false;
  bool metrics_show_names = true;
  // The users that each monitor may see, by the DNS name in its certificate. Root stands for all.
  std::map<std::string, std::vector<uid_t>> monitors;
};

// An error starts with FILE:LINE.
absl::StatusOr<Config> ParseConfig(std::string_view text, const std::string& path);
absl::StatusOr<Config> LoadConfig(const std::string& path);

}  // namespace spind
