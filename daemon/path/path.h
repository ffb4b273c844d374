#pragma once

#include "daemon/path/tracks.h"

namespace spind {

using Times = google::protobuf::RepeatedPtrField<v1::StackTime>;

// A tick, and the seconds that it stands for.
using Ticks = std::vector<std::pair<Instant, double>>;

struct PathTimes {
  Times whole;
  Ticks ticks;
  std::vector<Times> phases;
};

// Finds the critical path. Phase i lasts from bounds[i] to bounds[i + 1], and its times sum to
// that. The links go to `sums`, which must hold no times. docs/path.md has the method.
PathTimes FindPath(const Tracks& tracks, const std::vector<Instant>& bounds, StackSums& sums);

// Writes where each thread was at the end, and for how long it had been there.
void FindStandstill(const Tracks& tracks, v1::Stacks& stacks);

// Writes what each rank's peers were doing while it polled in MPI, and when its MPI_Init returned.
// `profile` is that of the tracks.
void FindMeetings(const Tracks& tracks, const Ticks& ticks, v1::Stacks& stacks,
                  v1::Profile& profile);

}  // namespace spind
