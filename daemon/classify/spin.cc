#include "daemon/classify/spin.h"

#include "lib/catalog/runtimes.h"

namespace spind {
namespace {

// The most frames from a poll loop to the leaf of a clock read: a wrapper or two, the C++ library,
// libc and the vDSO.
constexpr int kMaxWaitDepth = 7;
// The C library's frames at the root of every thread.
constexpr int kThreadStartFrames = 2;

// The result may be the marker of a truncated stack.
const StackNode* NextNative(const StackNode* node) {
  while (node != nullptr && node->location->kind != Location::Kind::kNative &&
         node->location->kind != Location::Kind::kTruncated) {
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

bool IsResolved(const StackNode& node) {
  return node.location->lookup == Location::Lookup::kResolved;
}

bool HandlesData(const StackNode& node) {
  return MeaningOf(node) == WaitFrame::kMovesData || MeaningOf(node) == WaitFrame::kTransfers;
}

// A yield or a clock read, which any wait may call.
bool IsPause(const StackNode* node) {
  return ModuleOf(node) != nullptr &&
         (MeaningOf(*node) == WaitFrame::kYield || MeaningOf(*node) == WaitFrame::kClock ||
          ModuleOf(node)->kind == Module::Kind::kVdso);
}

// The C library can be run as a program too, so we also check the file's name.
bool IsUsersProgram(const Module* module) {
  return module != nullptr && module->info.is_program() &&
         WaitingOf(module) != Waiting::kProgress && module->path.find(".so") == std::string::npos;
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

// A poll loop calls nothing but yields and clocks. So if a frame near the leaf is in such a loop,
// everything that it called is part of the wait, including kernel code.
std::optional<Activity> FindPolling(const StackNode* node) {
  for (int depth = 0; node != nullptr && depth < kMaxWaitDepth;
       node = NextNative(node->caller.get()), ++depth) {
    const Location& location = *node->location;
    if (!location.facts || location.facts->stray()) break;
    // A frame that a signal interrupted is not running: the handler is.
    if (depth > 0 && !location.is_return) break;
    // The vDSO's clock has a retry loop for the kernel's updates, but it hardly ever repeats.
    if (location.facts->polls() && location.module->kind != Module::Kind::kVdso)
      return SpinAt(node, location.facts->timed());
  }
  return std::nullopt;
}

// A thread that yields or pauses has nothing to do, whatever the code around it looks like.
std::optional<Activity> FindPausing(const StackNode* node) {
  if (ModuleOf(node) == nullptr) return std::nullopt;
  if (node->location->facts && node->location->facts->at_pause()) return SpinAt(node, false);
  if (MeaningOf(*node) != WaitFrame::kYield) return std::nullopt;
  while (IsPause(node)) node = NextNative(node->caller.get());
  return ModuleOf(node) == nullptr ? std::nullopt : std::optional(SpinAt(node, false));
}

// For a runtime that is known by the names of its functions. Going to sleep is not spin.
std::optional<Activity> FindNamedWait(const StackNode* leaf) {
  const StackNode* wait = nullptr;
  bool only_pauses = true;
  bool in_worker = false;
  for (const StackNode* node = leaf; node != nullptr; node = node->caller.get()) {
    if (node->location->kind == Location::Kind::kKernel) {
      if (node->location->name.function().ends_with("sys_futex")) return std::nullopt;
      continue;
    }
    const WaitFrame meaning = MeaningOf(*node);
    in_worker = in_worker || meaning == WaitFrame::kWorkerLoop;
    if (wait == nullptr && ModuleOf(node) != nullptr &&
        (meaning == WaitFrame::kPoolWait || (meaning == WaitFrame::kWorkerLoop && only_pauses)))
      wait = node;
    only_pauses = only_pauses && IsPause(node);
  }
  if (wait == nullptr) return std::nullopt;
  const Runtime& runtime = RuntimeOf(wait->location->name.runtime());
  return Activity{
      Activity::Kind::kSpin, runtime.name, ModuleOf(wait)->path,
      in_worker || runtime.family == RuntimeFamily::kScheduler ? SpinKind::kIdle : SpinKind::kSync};
}

// Tasks are the program's code. So a thread is waiting if it runs only the runtime's code, under a
// function that has a pause instruction.
std::optional<Activity> FindSearchForTasks(const StackNode* node) {
  while (IsPause(node)) node = node->caller.get();
  const Module* runtime = ModuleOf(node);
  if (WaitingOf(runtime) != Waiting::kTasks) return std::nullopt;
  for (; ModuleOf(node) == runtime; node = node->caller.get()) {
    const auto& facts = node->location->facts;
    if (facts && facts->pauses()) return SpinAt(node, false);
  }
  return std::nullopt;
}

// Everything under a blocking MPI call is a wait, except copying, reducing and the program's code.
std::optional<Activity> FindProgressPolling(const StackNode* leaf) {
  const StackNode* native = NextNative(leaf);
  bool works = native != nullptr && native->location->facts && native->location->facts->computes();
  bool blocking = false;
  for (const StackNode* node = leaf; node != nullptr; node = node->caller.get()) {
    const Module* module = ModuleOf(node);
    works = works || HandlesData(*node) || node->location->kind == Location::Kind::kPython;
    if (works || !IsResolved(*node)) break;
    blocking = blocking || MeaningOf(*node) == WaitFrame::kBlocking;
    if (blocking && WaitingOf(module) == Waiting::kProgress)
      return SpinIn(*module, SpinKind::kSync);
    works = IsUsersProgram(module);
  }
  return std::nullopt;
}

// For a stack in which no rule found a wait. Returns whether a rule might have found one, had we
// known more about the stack.
bool MayHideAWait(const StackNode* leaf) {
  const StackNode* native = NextNative(leaf);
  if (native == nullptr) return false;
  if (native->location->facts && native->location->facts->computes()) return false;
  bool lacks_a_name = false;
  bool only_pauses = true;
  for (const StackNode* node = leaf; node != nullptr; node = node->caller.get()) {
    const Location& location = *node->location;
    const Module* module = ModuleOf(node);
    lacks_a_name = lacks_a_name || !IsResolved(*node);
    if (location.kind == Location::Kind::kKernel) continue;
    if (location.kind == Location::Kind::kPython) return only_pauses && !native->location->facts;
    // Code that was not read may be a poll loop, and a file that was not read may be any runtime.
    if (!location.facts &&
        (only_pauses || (module != nullptr && module->kind == Module::Kind::kFile)))
      return true;
    // The rules for these runtimes go by the names of functions.
    if (lacks_a_name &&
        (WaitingOf(module) == Waiting::kProgress || WaitingOf(module) == Waiting::kTasks))
      return true;
    if (HandlesData(*node) || IsUsersProgram(module)) break;
    only_pauses = only_pauses && IsPause(node);
  }
  return false;
}

}  // namespace

Activity ActivityOf(const Stack& stack) {
  const StackNode* leaf = stack && stack->location->object ? stack->caller.get() : stack.get();
  const StackNode* node = NextNative(leaf);
  if (const auto spin = FindProgressPolling(leaf)) return *spin;
  if (const auto spin = FindNamedWait(leaf)) return *spin;
  if (const auto spin = FindPolling(node)) return *spin;
  if (const auto spin = FindSearchForTasks(node)) return *spin;
  if (const auto spin = FindPausing(node)) return *spin;
  return {leaf == nullptr || MayHideAWait(leaf) ? Activity::Kind::kUnclassified
                                                : Activity::Kind::kWork};
}

bool OnlyYields(const Stack& stack) {
  const StackNode* node = NextNative(stack.get());
  return node != nullptr && MeaningOf(*node) == WaitFrame::kYield && !FindPolling(node);
}

SpinKind KindInTeam(const StackNode* node) {
  const Module* runtime = ModuleOf(node);
  bool lacks_a_name = false;
  for (; ModuleOf(node) == runtime; node = node->caller.get()) {
    lacks_a_name = lacks_a_name || !IsResolved(*node);
    if (MeaningOf(*node) == WaitFrame::kTeamBarrier) return SpinKind::kSync;
  }
  int outer = 0;
  for (; node != nullptr && outer <= kThreadStartFrames; node = node->caller.get(), ++outer) {
    if (node->location->kind == Location::Kind::kTruncated)
      return outer == 0 ? SpinKind::kUnknown : SpinKind::kSync;
  }
  if (outer > kThreadStartFrames) return SpinKind::kSync;
  // Without names, the team's barrier looks just like the wait for a dispatch.
  return lacks_a_name && WaitingOf(runtime) == Waiting::kTeam ? SpinKind::kUnknown
                                                              : SpinKind::kIdle;
}

}  // namespace spind
