#include "daemon/resolve/merge.h"

#include <algorithm>

namespace spind {

std::vector<size_t> PlacePythonFrames(
    const RawStack& stack, const std::function<bool(const abi::NativeFrame&)>& is_eval_loop) {
  const auto& native = stack.native;
  std::vector<size_t> loops;
  for (size_t i = 0; i < native.size(); ++i) {
    if (is_eval_loop(native[i])) loops.push_back(i);
  }
  // The innermost call of the interpreter may not have made its Python frame yet. So if both stacks
  // are whole, we match them from the root.
  const auto entries = static_cast<size_t>(
      std::count_if(stack.python.begin(), stack.python.end(),
                    [](const auto& frame) { return frame.entry == abi::kEntrySomewhere; }));
  size_t next_loop = stack.reached_root && stack.python_whole && loops.size() > entries
                         ? loops.size() - entries
                         : 0;

  std::vector<size_t> places;
  size_t place = 0;
  for (size_t i = 0; i < stack.python.size(); ++i) {
    const uint64_t entry = stack.python[i].entry;
    if (entry == 0 && i + 1 < stack.python.size()) continue;
    if (entry > abi::kEntrySomewhere) {
      while (place < native.size() && !(place + 1 < native.size() && native[place].sp <= entry &&
                                        entry < native[place + 1].sp)) {
        ++place;
      }
    } else {
      place = std::max(place, next_loop < loops.size() ? loops[next_loop++] : native.size());
    }
    places.resize(i + 1, place);
  }
  return places;
}

}  // namespace spind
