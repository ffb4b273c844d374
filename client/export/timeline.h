#pragma once

#include <nlohmann/json.hpp>

#include "spind/v1/profile.pb.h"

namespace spinctl {

// The lanes that timeline.js draws: the path's, and then the threads'. A lane has a name, a
// command, the numbers of its threads, and its phases. One that is a group also has members.
nlohmann::json TimelineOf(const spind::v1::Profile& profile);

}  // namespace spinctl
