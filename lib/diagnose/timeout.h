// How long an idle pool should spin before it sleeps.
#pragma once

#include <optional>

#include "lib/diagnose/diagnosis.h"

namespace spind {

struct Timeout {
  std::string variable;
  std::string value;
  double now_s;    // the timeout in force; infinite if the pool never sleeps
  double saved_s;  // the CPU time that `value` would save
};

// Chooses a timeout for teams of one runtime: the longest that saves nearly all that can be saved
// without slowing the job. With `crowded`, spin takes CPUs from threads that work, so we accept the
// delay of waking. Returns nothing if the runtime has no such setting, or the gaps between
// dispatches are unknown or too short.
std::optional<Timeout> ChooseTimeout(const Diagnosis& diagnosis, const Teams& teams, bool crowded);

// For example: " for up to 0.10 s after each of 138 threaded calls, about 21 ms apart".
std::string DescribeGaps(const Team& team, const std::optional<Timeout>& timeout);

// Wall time that the main threads lost because these idle pools left them no CPU.
double WallLostToIdlers(Diagnosis& diagnosis, const Teams& teams);

}  // namespace spind
