// The functions that a recording timed.
#pragma once

#include "client/views/sections.h"

namespace spinctl {

// A function's name, count, total, mean, least and greatest time.
std::vector<std::string> FiguresOf(const Profile& profile, const spind::v1::Timed& timed);
// Its states, its callers and its slowest call, in sentences that are not yet safe to print.
std::vector<std::string> DescribeTimed(const Profile& profile, const spind::v1::Timed& timed);
// A name for each entry of its histogram.
std::string NameOfDurations(const spind::v1::Interval& interval);

std::string TimedTable(const Profile& profile, int max_rows, const Screen& screen);
// A paragraph with a histogram for each of the largest functions.
std::string TimedDetails(const Profile& profile, const Screen& screen);
std::vector<std::string> TimedCaveats(const Profile& profile);

}  // namespace spinctl
