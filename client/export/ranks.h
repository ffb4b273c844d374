#pragma once

#include <nlohmann/json.hpp>

#include "spind/v1/profile.pb.h"

namespace spinctl {

// The rows that ranks.js draws. Each has a name, and for equal steps of the wall time the
// percentage in MPI, or -1 if no rank lived. In a large job, neighbouring ranks share a row.
nlohmann::json PictureOfRanks(const spind::v1::Profile& profile);

}  // namespace spinctl
