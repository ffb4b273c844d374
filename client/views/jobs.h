#pragma once

#include "client/views/sections.h"
#include "spind/v1/queries.pb.h"

namespace spinctl {

std::string JobsView(const spind::v1::JobList& list, bool all, const Screen& screen);

}  // namespace spinctl
