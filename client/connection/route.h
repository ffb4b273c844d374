#pragma once

#include <vector>

#include "proto/common/remote.h"

namespace spinctl {

// Where the daemons are: on other nodes if there are hosts, or else behind the socket.
struct Route {
  std::string socket;  // empty for the default
  std::vector<spind::HostPort> hosts;
  std::string tls_dir = spind::kDefaultTlsFolder;
  std::string munge_socket;  // empty for MUNGE's own default
  double timeout_s = 10;     // for a node's answer
};

}  // namespace spinctl
