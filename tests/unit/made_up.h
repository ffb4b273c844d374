// Made-up threads and stacks, for tests that need no kernel.
#pragma once

#include <numeric>

#include "daemon/ledger/thread_table.h"
#include "lib/catalog/runtimes.h"
#include "tests/unit/support.h"

namespace spind {

using namespace std::chrono_literals;

inline Nanos Sum(const BucketTimes& times) {
  return std::accumulate(times.begin(), times.end(), Nanos(0));
}

inline abi::ThreadReading Sleeper(uint32_t pid, uint32_t parent, uid_t uid, Instant born) {
  const auto time = static_cast<uint64_t>(born.time_since_epoch().count());
  return {.thread_key = pid,
          .process_key = pid,
          .parent_key = parent,
          .tracked_since = time,
          .time = time,
          .bucket_since = time,
          .tid = pid,
          .pid = pid,
          .uid = uid,
          .bucket = abi::kBlockedSleep};
}

inline ThreadTable QuietThreadTable(Instant start = {}, int cpus = 2) {
  const auto ignore = [](auto&&...) {};
  return ThreadTable(start, cpus, {ignore, ignore, ignore});
}

inline ModuleRef Library(const std::string& path, std::string_view runtime = "") {
  auto module = std::make_shared<Module>(Module{.kind = Module::Kind::kFile, .path = path});
  module->info.set_runtime(RuntimeNamed(runtime));
  module->info.set_is_program(path.find(".so") == std::string::npos);
  return module;
}

struct MadeUpFrame {
  ModuleRef module;
  std::string name;
  std::string facts;  // any of: polls timed pauses computes unread, or "at a pause"
  Location::Lookup lookup = Location::Lookup::kResolved;
};

// From the leaf to the root. A frame with no module marks a cut stack.
inline Stack StackOf(const std::vector<MadeUpFrame>& frames) {
  Stack stack;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const auto has = [&](const char* fact) { return frame->facts.find(fact) != std::string::npos; };
    Location location{.kind = frame->module ? Location::Kind::kNative : Location::Kind::kTruncated,
                      .module = frame->module,
                      .is_return = frame + 1 != frames.rend(),
                      .lookup = frame->lookup};
    if (frame->module && !has("unread")) {
      internal::CodeFacts& facts = location.facts.emplace();
      facts.set_polls(has("polls"));
      facts.set_timed(has("timed"));
      facts.set_pauses(has("pauses"));
      facts.set_at_pause(has("at a pause"));
      facts.set_computes(has("computes"));
    }
    location.name.set_function(frame->name);
    const FunctionMeaning role = MeaningOfFunction(frame->name);
    location.name.set_wait_frame(Raw(role.meaning));
    location.name.set_runtime(role.runtime);
    stack = std::make_shared<StackNode>(StackNode{stack, std::make_shared<Location>(location)});
  }
  return stack;
}

// A poll loop that the readers have not looked at yet, and their answer.
inline Stack PendingLoop() {
  return StackOf({{Library("/job"), "", "unread", Location::Lookup::kPending}});
}

inline void ResolveAsSpin(const Stack& stack) {
  stack->location->facts.emplace().set_polls(true);
  stack->location->name.set_function("Poll");
  stack->location->lookup = Location::Lookup::kResolved;
}

inline void AddSamples(ThreadSums& sums, const Stack& stack, uint64_t count = 1) {
  sums.AddStack({{stack}, nullptr, abi::kOnCpu}, {count * 2ms, count});
}

}  // namespace spind
