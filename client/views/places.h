// The parts of the report that say where in the code the time went.
#pragma once

#include "client/views/sections.h"

namespace spinctl {

std::string WorkPlaces(const Profile& profile, int max_rows, const Screen& screen);
// Where threads other than the main one were blocked.
// One line of totals by library, if the work is in several. Without `has_room`, only if much of the
// work has no names, which leaves nothing else to go by.
std::string LibraryShares(const Profile& profile, bool has_room, const Screen& screen);
std::string WaitPlaces(const Profile& profile, int max_rows, const Screen& screen);

// Where the main thread's wall time went, with its imports if they matter.
std::string MainThreadPlaces(const Profile& profile, int max_rows, const Screen& screen);

// The packages that took longest to import.
std::string Imports(const spind::v1::MainThread& main);
std::string DescribePart(const spind::v1::MainThread& main, const spind::v1::Part& part);

}  // namespace spinctl
