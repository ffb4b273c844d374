#pragma once

#include "client/annotate/annotation.h"

namespace spinctl {

// Without `full`, stretches that have little time are folded.
std::string ListingOf(const Annotation& annotation, bool full, const Screen& screen);
std::string ListingJson(const Annotation& annotation);

}  // namespace spinctl
