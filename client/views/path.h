// The views of the critical path.
#pragma once

#include "client/views/sections.h"

namespace spinctl {

inline bool HasPath(const Profile& profile) { return profile.path().seconds() > 0; }
inline constexpr const char* kNoPathNote =
    "This profile has no path, as an earlier release made it.";

// The state and the place, with as many callers as fit in `width`. Not yet safe to print.
std::string DescribePart(const Profile& profile, const spind::v1::PathPart& part, int width);
// "Verlet::run calls PairLJCut::compute 46%, CommBrick::reverse_comm 42%". Empty if there is no
// fork.
std::string DescribeFork(const spind::v1::Fork& fork);

// The path's largest parts. For a profile with no path, those of the main thread's time.
std::string WallPlaces(const Profile& profile, int max_rows, const Screen& screen);

// Every part that matters, with the waits that lead to it.
std::string WhyView(const Profile& profile, const Screen& screen);

}  // namespace spinctl
