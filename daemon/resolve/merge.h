#pragma once

#include <functional>
#include <vector>

#include "daemon/collect/events.h"

namespace spind {

// For each Python frame, the index of the native frame that runs it: a call of the interpreter's
// loop, which `is_eval_loop` recognises. Frames beyond the end of a cut stack get its size. The
// result never decreases, so both stacks keep their order.
std::vector<size_t> PlacePythonFrames(
    const RawStack& stack, const std::function<bool(const abi::NativeFrame&)>& is_eval_loop);

}  // namespace spind
