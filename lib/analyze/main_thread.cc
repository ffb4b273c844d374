#include "lib/analyze/analyze.h"
#include "lib/profile/landmarks.h"

namespace spind {
namespace {

constexpr int kMaxParts = 12;
constexpr int kMaxImports = 20;

}  // namespace

void AddMainThread(v1::Profile& profile) {
  const v1::Process* process = profile.has_stacks() ? MainProcess(profile) : nullptr;
  if (process == nullptr) return;
  const std::vector<ThreadOf> threads = NumberThreads(profile);
  v1::MainThread& main = *profile.mutable_main_thread();
  main.set_pid(process->pid());
  std::map<std::string, double> imports;
  std::map<std::tuple<State, WaitReason, const v1::Frame*>, Tally> parts;
  for (const v1::StackTime& time : profile.stacks().times()) {
    const ThreadOf& whose = threads[time.thread()];
    if (whose.process != process || whose.thread->tid() != process->pid()) continue;
    main.set_lifetime_s(main.lifetime_s() + time.seconds());
    const Frames frames = FramesOf(profile.stacks(), time.node());
    if (const std::string package = PackageBeingImported(frames); !package.empty()) {
      imports[package] += time.seconds();
      parts[{State::kImport, WaitReason::kNone, nullptr}].Add(nullptr, time.seconds());
      continue;
    }
    // Runqueue time gets no line, because where a thread lost its CPU says nothing about the cause.
    const v1::Frame* line = StateOf(time) == State::kRunqueue ? nullptr : OwnLine(frames);
    parts[{StateOf(time), ReasonOf(time), line}].Add(
        line != nullptr ? CalleeOf(frames, line) : nullptr, time.seconds());
  }
  for (const auto& [key, callees] : parts) {
    const auto& [state, reason, line] = key;
    v1::Part& part = *main.add_parts();
    part.set_seconds(callees.seconds());
    part.set_state(NameOf(state));
    part.set_reason(NameOf(reason));
    if (line != nullptr) *part.mutable_frame() = *line;
    if (const v1::Frame* callee = callees.Main()) *part.mutable_callee() = *callee;
  }
  KeepLargest(*main.mutable_parts(), kMaxParts);
  double listed_s = 0;
  for (const v1::Part& part : main.parts()) listed_s += part.seconds();
  main.set_other_s(std::max(0.0, main.lifetime_s() - listed_s));
  for (const auto& [name, seconds] : imports) {
    v1::Import& one = *main.add_imports();
    one.set_name(name);
    one.set_seconds(seconds);
    main.set_importing_s(main.importing_s() + seconds);
  }
  KeepLargest(*main.mutable_imports(), kMaxImports);
}

}  // namespace spind
