#include "daemon/history/spin.h"

#include "daemon/catalog/runtimes.h"

namespace spind {
namespace {

// From a loop to the bottom of a clock read: a wrapper or two, the C++ library, libc, the vDSO.
constexpr int kMaxWaitDepth = 7;

// Or the marker of a cut stack.
const StackNode* NextNative(const StackNode* node) {
  while (node != nullptr && (node->location->kind == Location::Kind::kKernel ||
                             node->location->kind == Location::Kind::kPython)) {
    node = node->caller.get();
  }
  return node;
}

}  // namespace

// A poll loop calls nothing but yields and clocks. So if any near frame is on one, all that is
// below it is part of the wait, the kernel's side included.
Activity ActivityOf(const Stack& stack) {
  const StackNode* node = NextNative(stack.get());
  const bool readable = stack && (node == nullptr || node->location->facts);

  for (int depth = 0; node != nullptr && depth < kMaxWaitDepth;
       node = NextNative(node->caller.get()), ++depth) {
    const Location& location = *node->location;
    if (!location.facts || location.facts->stray()) break;
    // A frame that a signal interrupted is not what runs now.
    if (depth > 0 && !location.is_return) break;
    // The vDSO's clock retries while the kernel updates it, but nearly always passes at once.
    if (!location.facts->polls() || location.module->kind == Module::Kind::kVdso) continue;
    const Runtime& runtime = RuntimeOf(location.module->info.runtime());
    return {Activity::Kind::kSpin, runtime.name, location.module->path,
            location.facts->timed() ? runtime.timed_kind : runtime.untimed_kind};
  }
  return {readable ? Activity::Kind::kWork : Activity::Kind::kUnclassified};
}

}  // namespace spind
