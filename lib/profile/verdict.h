// The sentences that a report begins with. Like words.h, they are not yet safe to print.
#pragma once

#include <string>

#include "lib/profile/kinds.h"

namespace spind {

inline constexpr std::string_view kStuck = "stuck";
inline constexpr std::string_view kNeighbour = "neighbour";

inline bool IsStuck(const v1::Profile& profile) {
  return !profile.findings().empty() && profile.findings(0).id() == kStuck;
}

// "OpenBLAS's idle pool wastes 2.9 CPU-seconds and costs no wall time."
std::string Verdict(const v1::Finding& finding, double wall_s);

// Says that the command failed, or that much was lost. Empty if neither is so.
std::string Warnings(const v1::Profile& profile);

// Says where the wall time went. It is empty if the first finding is the larger thing to know.
std::string WhereTimeWent(const v1::Profile& profile);

// "Verlet::run > PairLJCut::compute (pair.cpp:96), in exp", with at most this many callers.
std::string PlaceOf(const v1::PathPart& part, int callers = 0);
// "rank 0 works in compute", or "python3 waits (child) in main (job.py:9)".
std::string Doing(const v1::PathPart& part, int callers = 0);
// "work", "sleep" or "I/O on /scratch/log".
std::string StateOfPart(const v1::PathPart& part);

void AddVerdict(v1::Profile& profile);

}  // namespace spind
