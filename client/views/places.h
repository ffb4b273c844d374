// The parts of the report that say where in the code the time went.
#pragma once

#include "client/views/sections.h"

namespace spinctl {

std::string WorkPlaces(const Profile& profile, int max_rows, const Screen& screen);
std::string WaitPlaces(const Profile& profile, int max_rows, const Screen& screen);

// Who started the pool that runs in `library`, as a phrase. Empty if that is unknown.
std::string PoolOrigin(const Profile& profile, std::string_view library);

}  // namespace spinctl
