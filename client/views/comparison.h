#pragma once

#include "client/views/text.h"
#include "spind/v1/comparison.pb.h"

namespace spinctl {

std::string DiffView(const spind::v1::Diff& diff, const Screen& screen);
// For a function or a line, whose name is whole in JSON.
std::string ShortNameOf(const spind::v1::Change& change);
std::string DiffVerdict(const spind::v1::Diff& diff);

std::string TuningView(const spind::v1::Tuning& tuning, const Screen& screen);

}  // namespace spinctl
