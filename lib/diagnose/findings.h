// One function for each finding. docs/findings.md has the rules.
#pragma once

#include <fmt/format.h>

#include "lib/diagnose/diagnosis.h"
#include "lib/profile/jobs.h"
#include "lib/profile/words.h"

namespace spind {

// Idle CPUs are a symptom, so any finding with this share of the job's time comes before them.
inline constexpr double kRankOfIdleCpus = 0.2;

// It also leaves in `mpi.detail` what a client needs to find a hang across nodes.
std::optional<v1::Finding> FindStuck(v1::Profile& profile);
void FindCpuQuota(Diagnosis& diagnosis);
void FindAffinity(Diagnosis& diagnosis);
void FindOversubscribed(Diagnosis& diagnosis);
void FindNeighbour(Diagnosis& diagnosis);
void FindMemoryLimit(Diagnosis& diagnosis);
void FindOverheads(Diagnosis& diagnosis);
void FindSlowIo(Diagnosis& diagnosis);
void FindLockContention(Diagnosis& diagnosis);
void FindTinyTasks(Diagnosis& diagnosis);
void FindUnevenTeams(Diagnosis& diagnosis);
void FindStarved(Diagnosis& diagnosis);
void FindIdleCpus(Diagnosis& diagnosis);
void FindTinyCalls(Diagnosis& diagnosis);
void FindMpiFaults(Diagnosis& diagnosis);
void FindDuplicatePools(Diagnosis& diagnosis);
void FindIdleSpin(Diagnosis& diagnosis);
void FindSyncSpin(Diagnosis& diagnosis);
void FindSlowBlas(Diagnosis& diagnosis);
void FindPageFaults(Diagnosis& diagnosis);
void FindGil(Diagnosis& diagnosis);

}  // namespace spind
