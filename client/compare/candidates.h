// The settings that `tune` tries.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "spind/v1/comparison.pb.h"

namespace spinctl {

using Environment = std::map<std::string, std::string>;

// Adds a trial, unless there is one with the same settings. Returns null in that case.
spind::v1::Trial* AddTrial(const Environment& env, const std::string& origin,
                           spind::v1::Tuning& tuning);

// Adds the user's own trials, the advice, and other thread counts for each runtime. The likeliest
// come first, since the budget may not reach the last.
void PlanTrials(const spind::v1::Profile& profile, const std::vector<Environment>& tries,
                spind::v1::Tuning& tuning);

// Each of a trial's settings alone, and the next values of a timeout or a thread count.
std::vector<Environment> NeighboursOf(const spind::v1::Trial& trial);

}  // namespace spinctl
