#pragma once

#include "daemon/path/tracks.h"

namespace spind {

using Times = google::protobuf::RepeatedPtrField<v1::StackTime>;

struct PathTimes {
  Times whole;
  std::vector<Times> phases;
};

// Finds the critical path. Phase i lasts from bounds[i] to bounds[i + 1], and its times sum to
// that. The links go to `sums`, which must hold no times. docs/path.md has the method.
PathTimes FindPath(const Tracks& tracks, const std::vector<Instant>& bounds, StackSums& sums);

// Writes where each thread was at the end, and for how long it had been there.
void FindStandstill(const Tracks& tracks, v1::Stacks& stacks);

}  // namespace spind
