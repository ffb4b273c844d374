#pragma once

#include <string>

#include "daemon/engine/engine.h"

namespace spind {

struct DaemonOptions {
  EngineOptions engine;
  std::string socket;
  // For a private daemon: a socket of the client that started it. The daemon reports there whether
  // it could start, and stops when the client closes it or dies.
  std::string lifeline;
};

// Serves until it is told to stop. Returns the exit status.
int RunDaemon(const DaemonOptions& options);

}  // namespace spind
