#pragma once

#include "client/views/text.h"
#include "spind/v1/queries.pb.h"

namespace spinctl {

std::string StatusView(const spind::v1::Status& status, const Screen& screen);

std::string StatusListView(const spind::v1::StatusList& list, const Screen& screen);

}  // namespace spinctl
