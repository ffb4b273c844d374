#pragma once

#include "client/views/sections.h"

namespace spinctl {

// A line for each of the most called routines.
std::string CallSummary(const Profile& profile, int max_rows, const Screen& screen);

// Every routine, with its most called shapes.
std::string CallsView(const Profile& profile, const Screen& screen);

}  // namespace spinctl
