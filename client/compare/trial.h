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

// Whether these means would be accepted, if more runs bore them out.
bool IsPromising(const Cost& without, const Cost& with);

}  // namespace spinctl
