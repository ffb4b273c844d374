#pragma once

#include <vector>

#include "lib/base/remote.h"
#include "lib/base/unix_socket.h"

namespace spinctl {

// Where the daemons are: on other nodes if there are hosts, or else behind the socket.
struct Route {
  std::string SocketOrDefault() const { return socket.empty() ? spind::kDefaultSocket : socket; }

  std::string socket;
  std::vector<spind::HostPort> hosts;
  bool only_this_node = false;  // do not look for a job's other nodes
  std::string tls_dir = spind::kDefaultTlsFolder;
  std::string munge_socket;  // empty for MUNGE's own default
  double timeout_s = 10;     // for a node's answer
};

}  // namespace spinctl
