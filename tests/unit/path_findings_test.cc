#include "lib/analyze/analyze.h"
#include "lib/diagnose/diagnose.h"
#include "lib/profile/stack_sums.h"
#include "lib/profile/sums.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

// The stack of a fault, below the user's function of the same name as the finding.
struct FaultyStack {
  std::string finding;
  std::vector<std::string> frames;  // a kernel function starts with k:
  State state = State::kWork;
  WaitReason reason = WaitReason::kNone;
};

const std::vector<FaultyStack>& FaultyStacks() {
  static const std::vector<FaultyStack> kStacks = {
      {"slow-io", {"k:__x64_sys_fsync"}, State::kBlocked, WaitReason::kIo},
      {"garbage-collection", {"ijl_gc_collect"}},
      {"compiling", {"jl_compile_method_internal"}},
      {"memory-limit",
       {"k:filemap_fault", "k:try_to_free_mem_cgroup_pages", "k:workingset_refault"}},
      {"neighbour", {}, State::kRunqueue},
  };
  return kStacks;
}

// One thread, which spends `healthy_s` in its own work and `faulty_s[i]` in each faulty stack.
v1::Profile JobWith(double healthy_s, const std::vector<int>& faulty_s) {
  v1::Profile profile;
  StackSums sums;
  v1::Process& process = *profile.add_processes();
  v1::Thread& thread = *process.add_threads();
  const auto add = [&](const FaultyStack& stack, double seconds) {
    uint32_t node = 0;
    std::vector<std::string> names = {"main", stack.finding};
    names.insert(names.end(), stack.frames.begin(), stack.frames.end());
    for (size_t i = 0; i < names.size(); ++i) {
      v1::Frame frame;
      const bool kernel = names[i].starts_with("k:");
      frame.set_kind(NameOf(kernel ? FrameKind::kKernel : FrameKind::kNative));
      frame.set_name(names[i].substr(kernel ? 2 : 0));
      frame.set_library(i < 2 ? "/home/job" : "/usr/lib/libruntime.so");
      node = sums.AddNode(node, sums.AddFrame(frame));
    }
    if (seconds > 0) sums.AddTime({1, node, stack.state, stack.reason}, seconds);
    v1::Ledger more;
    (stack.state == State::kWork      ? more.set_work_s(seconds)
     : stack.state == State::kBlocked ? more.set_blocked_s(seconds)
                                      : more.set_runqueue_s(seconds));
    Add(*thread.mutable_time(), more);
    profile.set_wall_s(profile.wall_s() + seconds);
  };
  add({"healthy"}, healthy_s);
  for (size_t i = 0; i < faulty_s.size(); ++i) add(FaultyStacks()[i], faulty_s[i]);
  thread.set_memory_limit_bytes(1 << 30);
  thread.set_lifetime_s(profile.wall_s());
  *profile.mutable_time() = *process.mutable_time() = thread.time();
  profile.set_cpus_allowed(1);
  profile.mutable_cpus()->set_others_s(thread.time().runqueue_s());
  profile.mutable_sampling()->set_samples(100'000);
  *sums.stacks().mutable_path() = *sums.stacks().mutable_times() = sums.TakeTimes();
  *profile.mutable_stacks() = sums.stacks();
  Analyze(profile);
  Diagnose(profile);
  return profile;
}

RC_GTEST_PROP(PathFindings, NeverCostMoreThanTheTimeInTheirPlace, ()) {
  const auto faulty_s = *rc::gen::container<std::vector<int>>(
      FaultyStacks().size(), rc::gen::oneOf(rc::gen::just(0), rc::gen::inRange(1, 100)));
  const v1::Profile profile = JobWith(*rc::gen::inRange(1, 200), faulty_s);
  for (size_t i = 0; i < faulty_s.size(); ++i) {
    const std::string& id = FaultyStacks()[i].finding;
    const auto found = std::ranges::find(profile.findings(), id, &v1::Finding::id);
    if (found == profile.findings().end()) {
      RC_ASSERT(faulty_s[i] <= 0.2 * profile.wall_s());
      continue;
    }
    RC_ASSERT(found->wall_s() > 0 && found->wall_s() <= faulty_s[i] + 1e-9);
    RC_ASSERT(found->cpu_s() <= faulty_s[i] + 1e-9);
    RC_ASSERT(!found->has_frame() || found->frame().name() == id);
  }
}

}  // namespace
}  // namespace spind
