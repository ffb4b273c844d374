#pragma once

#include "client/views/sections.h"

namespace spinctl {

// A line for each of the routines that took longest.
std::string CallSummary(const Profile& profile, int max_rows, const Screen& screen);

// Every routine, with its main shapes.
std::string CallsView(const Profile& profile, const Screen& screen);

}  // namespace spinctl
