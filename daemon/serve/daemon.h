#pragma once

#include "daemon/config/config.h"

namespace spind {

// Serves until it is told to stop, and returns the exit status. A private daemon has a lifeline,
// which is a socket of the client that started it. The daemon reports there whether it could start,
// and stops when the client closes the socket or dies.
int RunDaemon(const Config& config, const std::string& lifeline_socket);

}  // namespace spind
