// How long an idle pool should spin before it sleeps.
#pragma once

#include <optional>

#include "lib/diagnose/diagnosis.h"

namespace spind {

struct Timeout {
  std::string variable;
  std::string value;
  double now_s;    // what is in force; infinite if the pool never sleeps
  double saved_s;  // CPU time
};

// The longest timeout that saves nearly all that can be saved without slowing the job, for teams of
// one runtime. With `crowded`, spinning takes a CPU from threads that work, so waking is the lesser
// evil. Nothing if the runtime has no such setting, or the gaps are unknown or too short.
std::optional<Timeout> ChooseTimeout(const Diagnosis& diagnosis, const Teams& teams, bool crowded);

// " for up to 0.10 s after each of 138 jobs, 21 ms apart"
std::string DescribeGaps(const Team& team, const std::optional<Timeout>& timeout);

// Wall time that the main threads lost because these idle pools left them no CPU.
double WallLostToIdlers(Diagnosis& diagnosis, const Teams& teams);

}  // namespace spind
