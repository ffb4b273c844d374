#include "daemon/classify/spin.h"

#include "lib/catalog/runtimes.h"

namespace spind {
namespace {

// From a loop to the bottom of a clock read: a wrapper or two, the C++ library, libc, the vDSO.
constexpr int kMaxWaitDepth = 7;
// The C library's frames at the root of every thread.
constexpr int kThreadStartFrames = 2;

// Or the marker of a cut stack.
const StackNode* NextNative(const StackNode* node) {
  while (node != nullptr && (node->location->kind == Location::Kind::kKernel ||
                             node->location->kind == Location::Kind::kPython)) {
    node = node->caller.get();
  }
  return node;
}

const Module* ModuleOf(const StackNode* node) {
  return node == nullptr ? nullptr : node->location->module.get();
}

Waiting WaitingOf(const Module* module) {
  return module == nullptr ? Waiting::kNever : RuntimeOf(module->info.runtime()).waiting;
}

WaitFrame MeaningOf(const StackNode& node) {
  return static_cast<WaitFrame>(node.location->name.wait_frame());
}

Activity SpinIn(const Module& module, SpinKind kind) {
  const RuntimeId id = WaitingOf(&module) == Waiting::kNever ? 0 : module.info.runtime();
  return {Activity::Kind::kSpin, RuntimeOf(id).name, module.path, kind};
}

Activity SpinAt(const StackNode* node, bool timed) {
  const Module& module = *ModuleOf(node);
  switch (WaitingOf(&module)) {
    case Waiting::kNever:
      return SpinIn(module, SpinKind::kUnknown);
    case Waiting::kIdleIfTimed:
      return SpinIn(module, timed ? SpinKind::kIdle : SpinKind::kSync);
    case Waiting::kTeam:
    case Waiting::kTasks:
      return SpinIn(module, KindInTeam(node));
    default:
      return SpinIn(module, SpinKind::kSync);
  }
}

// A poll loop calls nothing but yields and clocks. So if any near frame is on one, all that is
// below it is part of the wait, the kernel's side included.
std::optional<Activity> FindPolling(const StackNode* node) {
  for (int depth = 0; node != nullptr && depth < kMaxWaitDepth;
       node = NextNative(node->caller.get()), ++depth) {
    const Location& location = *node->location;
    if (!location.facts || location.facts->stray()) break;
    // A frame that a signal interrupted is not what runs now.
    if (depth > 0 && !location.is_return) break;
    // The vDSO's clock retries while the kernel updates it, but nearly always passes at once.
    if (location.facts->polls() && location.module->kind != Module::Kind::kVdso)
      return SpinAt(node, location.facts->timed());
  }
  return std::nullopt;
}

// A task is the program's code. So the runtime's own, under a function that pauses, is the wait.
std::optional<Activity> FindSearchForTasks(const StackNode* node) {
  while (ModuleOf(node) != nullptr &&
         (MeaningOf(*node) == WaitFrame::kPause || ModuleOf(node)->kind == Module::Kind::kVdso)) {
    node = node->caller.get();
  }
  const Module* runtime = ModuleOf(node);
  if (WaitingOf(runtime) != Waiting::kTasks) return std::nullopt;
  for (; ModuleOf(node) == runtime; node = node->caller.get()) {
    const auto& facts = node->location->facts;
    if (facts && facts->pauses()) return SpinAt(node, false);
  }
  return std::nullopt;
}

// All under a blocking MPI call is a wait, except what copies, reduces or is the program's own.
std::optional<Activity> FindProgressPolling(const StackNode* leaf) {
  const StackNode* native = NextNative(leaf);
  bool works = native != nullptr && native->location->facts && native->location->facts->computes();
  bool blocking = false;
  for (const StackNode* node = leaf; node != nullptr; node = node->caller.get()) {
    const Module* module = ModuleOf(node);
    works = works || MeaningOf(*node) == WaitFrame::kMovesData ||
            node->location->kind == Location::Kind::kPython;
    if (works) break;
    blocking = blocking || MeaningOf(*node) == WaitFrame::kBlocking;
    if (blocking && WaitingOf(module) == Waiting::kProgress)
      return SpinIn(*module, SpinKind::kSync);
    // The C library can be run too, so the name has to tell.
    works = module != nullptr && module->info.is_program() &&
            WaitingOf(module) != Waiting::kProgress &&
            module->path.find(".so") == std::string::npos;
  }
  return std::nullopt;
}

}  // namespace

Activity ActivityOf(const Stack& stack) {
  const StackNode* node = NextNative(stack.get());
  if (const auto spin = FindProgressPolling(stack.get())) return *spin;
  if (const auto spin = FindPolling(node)) return *spin;
  if (const auto spin = FindSearchForTasks(node)) return *spin;
  const bool readable = stack && (node == nullptr || node->location->facts);
  return {readable ? Activity::Kind::kWork : Activity::Kind::kUnclassified};
}

SpinKind KindInTeam(const StackNode* node) {
  const Module* runtime = ModuleOf(node);
  for (; ModuleOf(node) == runtime; node = node->caller.get()) {
    if (MeaningOf(*node) == WaitFrame::kTeamBarrier) return SpinKind::kSync;
  }
  int outer = 0;
  for (; node != nullptr && outer <= kThreadStartFrames; node = node->caller.get(), ++outer) {
    if (node->location->kind == Location::Kind::kTruncated)
      return outer == 0 ? SpinKind::kUnknown : SpinKind::kSync;
  }
  return outer <= kThreadStartFrames ? SpinKind::kIdle : SpinKind::kSync;
}

}  // namespace spind
