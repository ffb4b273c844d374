// What a profile does not know, in sentences.
#pragma once

#include "client/views/sections.h"

namespace spinctl {

// Empty if nothing was lost.
std::string DescribeLost(const spind::v1::Lost& lost);

// With `every_delay`, also the usual few milliseconds before a library's calls were counted.
std::vector<std::string> CallCaveats(const Profile& profile, bool every_delay);
std::vector<std::string> StackCaveats(const Profile& profile);
std::vector<std::string> WorkloadCaveats(const Profile& profile);
std::vector<std::string> Caveats(const Profile& profile);

std::string Notes(const std::vector<std::string>& sentences, const Screen& screen);

}  // namespace spinctl
