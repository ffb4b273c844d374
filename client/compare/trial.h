// Judges settings by runs with them and without.
#pragma once

#include <vector>

#include "spind/v1/comparison.pb.h"

namespace spinctl {

struct Cost {
  double wall_s = 0;
  double cpu_s = 0;
};

Cost MeanOf(const std::vector<Cost>& runs);

// Needs at least two differences.
spind::v1::Estimate EstimateMean(const std::vector<double>& differences);

// The runs come in pairs: `without[i]` and `with[i]` ran close together in time.
void Judge(const std::vector<Cost>& without, const std::vector<Cost>& with,
           spind::v1::Trial& trial);

// The accepted trial that gains most. Null if there is none.
const spind::v1::Trial* BestTrial(const spind::v1::Tuning& tuning);

}  // namespace spinctl
