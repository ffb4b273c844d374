// A profile in other tools' formats. Each gives the bytes of a file.
#pragma once

#include <string>

#include "client/views/text.h"
#include "spind/v1/comparison.pb.h"

namespace spinctl {

// Lines of `comm;state;root;...;leaf MICROSECONDS`, which sum to the ledger.
std::string ToFolded(const spind::v1::Profile& profile);
std::string ToPprof(const spind::v1::Profile& profile);
// Chrome's trace JSON. With `only_path`, a thread has only its time on the path.
std::string ToTrace(const spind::v1::Profile& profile, bool only_path = false);
// One page that needs no other file.
std::string ToHtml(const spind::v1::Profile& profile, std::string_view first_view = "threads");
std::string ToHtml(const spind::v1::Diff& diff, const spind::v1::Profile& a,
                   const spind::v1::Profile& b);

// Escapes a job's text, for a tool that may print it to a terminal.
inline std::string Harmless(std::string_view text) { return Printable(text, {.unicode = true}); }

}  // namespace spinctl
