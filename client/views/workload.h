// `spinctl ps`, and the parts that it is made of.
#pragma once

#include "client/views/sections.h"

namespace spinctl {

// With `all`, nothing is grouped or left out.
std::string WorkloadView(const Profile& profile, bool all, const Screen& screen);

std::string TotalsTable(const Profile& profile, const Screen& screen);
std::string PhaseTable(const Profile& profile, bool all, const Screen& screen);
std::string ProcessTree(const Profile& profile, bool all, const Screen& screen);
std::string HardwareSection(const Profile& profile, bool all, const Screen& screen);

// "1.2 M", for an amount that need not be exact.
std::string Roughly(double amount);

}  // namespace spinctl
