#pragma once

#include "client/connection/route.h"
#include "client/live/terminal.h"
#include "spind/v1/queries.pb.h"

namespace spinctl {

struct LiveOptions {
  Route route;
  spind::v1::Target target;
  double window_s;
  double interval_s;
  // Returns what to tell the user.
  std::function<std::string(const Profile&)> save;
};

// Runs until the user quits, or a signal asks the program to stop.
void RunLive(const Terminal& terminal, const LiveOptions& options);

}  // namespace spinctl
