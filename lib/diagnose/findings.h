// One function for each finding. docs/findings.md has the rules.
#pragma once

#include <fmt/format.h>

#include "lib/diagnose/job.h"
#include "lib/profile/words.h"

namespace spind {

void FindCpuQuota(Job& job);
void FindAffinity(Job& job);
void FindOversubscribed(Job& job);
void FindTinyCalls(Job& job);
void FindMpiImbalance(Job& job);
void FindDuplicatePools(Job& job);
void FindIdleSpin(Job& job);
void FindSyncSpin(Job& job);
void FindSlowBlas(Job& job);
void FindPageFaults(Job& job);
void FindGil(Job& job);

}  // namespace spind
