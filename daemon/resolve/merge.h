#pragma once

#include <functional>
#include <vector>

#include "daemon/collect/events.h"

namespace spind {

// Returns, for each Python frame, the index of the native frame that runs it. That native frame is
// a call of the interpreter's loop, which `is_eval_loop` recognises. A Python frame beyond the end
// of a truncated native stack gets the size of that stack. The indexes never decrease, so both
// stacks keep their order.
std::vector<size_t> PlacePythonFrames(
    const RawStack& stack, const std::function<bool(const abi::NativeFrame&)>& is_eval_loop);

}  // namespace spind
