#pragma once

#include "client/views/sections.h"

namespace spinctl {

// The one-screen answer.
std::string ReportView(const Profile& profile, const Screen& screen);
// The same, with nothing cut to fit.
std::string FullView(const Profile& profile, const Screen& screen);

// The verdict and the advice only.
std::string BriefView(const Profile& profile, const Screen& screen);
// The last few seconds, with as many threads or processes as fit.
std::string TopView(const Profile& profile, const Screen& screen);

}  // namespace spinctl
