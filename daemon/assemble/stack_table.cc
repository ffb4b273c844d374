#include "daemon/assemble/stack_table.h"

#include <fmt/format.h>

#include "lib/catalog/runtimes.h"
#include "lib/profile/landmarks.h"

namespace spind {
namespace {

WaitReason ReasonOfBucket(abi::Bucket bucket) {
  using enum WaitReason;
  constexpr std::array<WaitReason, abi::kBuckets> kReasons = {
      kNone, kNone, kLock, kSleep, kIo, kPipe, kChild, kPageFault, kStopped, kOther};
  return kReasons[bucket];
}

State StateOfBucket(abi::Bucket bucket, const Activity& activity) {
  if (bucket > abi::kRunqueue) return State::kBlocked;
  if (bucket == abi::kRunqueue) return State::kRunqueue;
  return activity.kind == Activity::Kind::kSpin ? State::kSpin : State::kWork;
}

bool InKernel(const StackNode* node) {
  return node != nullptr && node->location->kind == Location::Kind::kKernel;
}

// A wait's stack is taken in an interrupt, on top of the scheduler. This drops the frames of both,
// since they are not part of the wait.
const StackNode* WithoutScheduler(const StackNode* leaf) {
  const StackNode* rest = leaf;
  for (const StackNode* node = leaf; InKernel(node); node = node->caller.get()) {
    const std::string& name = node->location->name.function();
    if (name == "__schedule" || name == "schedule_tail") rest = node->caller.get();
  }
  return rest;
}

}  // namespace

v1::Frame ToFrame(const Location& location) {
  v1::Frame frame;
  const internal::Name& name = location.name;
  frame.set_name(name.function());
  frame.set_file(name.file());
  frame.set_line(name.line());
  frame.set_inferred(name.inferred());
  const auto set = [&](FrameKind kind, const std::string& unnamed) {
    frame.set_kind(NameOf(kind));
    if (frame.name().empty()) frame.set_name(unnamed);
  };
  if (location.kind == Location::Kind::kTruncated) set(FrameKind::kMarker, "[truncated]");
  if (location.kind == Location::Kind::kKernel) set(FrameKind::kKernel, "[kernel]");
  if (location.kind == Location::Kind::kPython) set(FrameKind::kPython, "[unreadable]");
  if (location.kind == Location::Kind::kNative) {
    const std::string& path = location.module->path;
    const Module& module = *location.module;
    const uint64_t start = location.offset - std::min(location.offset, name.into_function());
    if (name.function().empty() && !module.info.build_id().empty() && name.address() != 0) {
      frame.set_build_id(module.info.build_id());
      frame.set_address(name.address() - name.into_function());
    }
    // A JIT function may begin in an earlier mapping.
    set(FrameKind::kNative,
        path == kJitLibrary ? fmt::format("[JIT]+{:#x}", module.anonymous_start + location.offset -
                                                             name.into_function())
                            : fmt::format("{}+{:#x}", path.substr(path.rfind('/') + 1), start));
    frame.set_library(path);
    frame.set_interpreter(location.module->info.has_python());
  }
  return frame;
}

uint32_t StackTable::Push(uint32_t caller, const Location& location) {
  const auto [known, is_new] = frames_of_location_.try_emplace(&location);
  if (is_new) {
    v1::Frame frame = ToFrame(location);
    known->second.push_back(sums_.AddFrame(frame));
    for (const internal::Name& inlined : location.name.inlined()) {
      frame.set_name(inlined.function());
      frame.set_file(inlined.file());
      frame.set_line(inlined.line());
      frame.set_inlined(true);
      known->second.push_back(sums_.AddFrame(frame));
    }
  }
  const bool repeats_unknown =
      caller != 0 && sums_.stacks().node_frames(static_cast<int>(caller) - 1) == known->second[0] &&
      location.kind == Location::Kind::kKernel && location.name.function().empty();
  if (repeats_unknown) return caller;
  for (const uint32_t frame : known->second) caller = sums_.AddNode(caller, frame);
  return caller;
}

// Native frames beyond a stray return address are garbage, so a marker replaces them. Python frames
// were read another way, and stay.
uint32_t StackTable::Truncated(const StackNode* beyond) {
  static const Location kMarker{Location::Kind::kTruncated};
  if (beyond == nullptr) return Push(0, kMarker);
  const uint32_t caller = Truncated(beyond->caller.get());
  return beyond->location->kind == Location::Kind::kPython ? Push(caller, *beyond->location)
                                                           : caller;
}

uint32_t StackTable::NodeOf(const StackNode* leaf) {
  if (leaf == nullptr) return 0;
  if (const auto found = node_of_stack_.find(leaf); found != node_of_stack_.end())
    return found->second;
  const Location& location = *leaf->location;
  const bool stray = location.facts && location.facts->stray();
  const uint32_t node = stray ? Truncated(leaf) : Push(NodeOf(leaf->caller.get()), location);
  return node_of_stack_[leaf] = node;
}

StackSums::Key StackTable::KeyOf(uint32_t thread, const Process& process, const StackNode* leaf,
                                 abi::Bucket bucket, const Activity& activity) {
  uint32_t object = 0;
  if (leaf != nullptr && leaf->location->object) {
    if (bucket != abi::kRunqueue) {
      uint32_t& known = object_numbers_[{leaf->location.get(), &process}];
      if (known == 0) known = sums_.AddObject(objects_.Describe(*leaf->location->object, process));
      object = known;
    }
    leaf = leaf->caller.get();
  }
  return {thread,
          NodeOf(bucket == abi::kOnCpu ? leaf : WithoutScheduler(leaf)),
          StateOfBucket(bucket, activity),
          ReasonOfBucket(bucket),
          0,
          object};
}

void StackTable::Add(uint32_t thread, const Process& process, const Share& share, uint32_t waker) {
  if (share.seconds <= 0) return;
  StackSums::Key key =
      KeyOf(thread, process, share.context->stack.get(), share.bucket, share.activity);
  if (key.state == State::kBlocked) key.woken_by = waker;
  sums_.AddTime(key, share.seconds);
}

Moment StackTable::MomentOf(uint32_t thread, const Process& process, const Step& step) {
  Moment moment{step.from, step.until, step.period, {thread}, step.waker};
  if (step.bucket == Step::kRetries) return moment;
  const auto [entry, is_new] = activities_.try_emplace(step.stack.get());
  if (is_new) entry->second = ActivityOf(step.stack);
  const Activity& activity = entry->second;
  moment.what = KeyOf(thread, process, step.stack.get(), step.bucket, activity);
  moment.timed =
      step.stack && step.stack->location->object && step.stack->location->object->timed != 0;
  if (activity.kind == Activity::Kind::kSpin) {
    const RuntimeId runtime = RuntimeNamed(activity.runtime);
    moment.only_yields = runtime == 0 && OnlyYields(step.stack);
    moment.polls = runtime == 0                                       ? Moment::Polls::kThreads
                   : RuntimeOf(runtime).family == RuntimeFamily::kMpi ? Moment::Polls::kRanks
                                                                      : Moment::Polls::kTeam;
  }
  return moment;
}

void StackTable::AddCreator(const Stack& stack) {
  const StackNode* leaf = stack.get();
  while (InKernel(leaf)) leaf = leaf->caller.get();
  sums_.stacks().add_creators(NodeOf(leaf));
}

}  // namespace spind
