#include <array>
#include <set>

#include "lib/analyze/analyze.h"
#include "lib/profile/landmarks.h"

namespace spind {
namespace {

constexpr int kMaxWaits = 10;
constexpr int kMaxWakers = 8;
constexpr double kShareOfWall = 0.01;

struct Site {
  Tally calls;
  std::set<uint32_t> threads;
  std::map<uint32_t, double> wakers;
  std::map<const v1::Object*, double> objects;
  std::map<uint32_t, Tally> running;  // by waker, during these waits
};

// Where in its own native code the thread waits: below the innermost line of Python, if any.
const v1::Frame* WaitingCall(const Frames& frames) {
  if (const v1::Frame* routine = MpiCall(frames)) return routine;
  const v1::Frame* any_native = nullptr;
  for (auto frame = frames.rbegin(); frame != frames.rend() && !IsPython(**frame); ++frame) {
    if (IsOwnNative(**frame)) return *frame;
    if (KindOf(**frame) == FrameKind::kNative && !(*frame)->interpreter()) any_native = *frame;
  }
  return any_native;
}

}  // namespace

void AddWaits(v1::Profile& profile) {
  const std::vector<ThreadOf> threads = NumberThreads(profile);
  const v1::Stacks& stacks = profile.stacks();
  std::map<std::tuple<bool, const v1::Frame*, WaitReason>, Site> sites;
  const auto site_of = [&](const v1::StackTime& time, const Frames& frames) -> Site* {
    const v1::Frame* python = InnermostPython(frames);
    const v1::Frame* place = python != nullptr ? python : WaitingCall(frames);
    if (StateOf(time) != State::kBlocked || place == nullptr) return nullptr;
    const auto& [process, thread] = threads[time.thread()];
    return &sites[{python == nullptr && thread->tid() != process->pid(), place, ReasonOf(time)}];
  };
  for (const v1::StackTime& time : stacks.times()) {
    const Frames frames = FramesOf(stacks, time.node());
    Site* site = site_of(time, frames);
    if (site == nullptr) continue;
    site->calls.Add(WaitingCall(frames), time.seconds());
    site->objects[ObjectOf(stacks, time)] += time.seconds();
    site->threads.insert(time.thread());
    if (time.woken_by() != 0) site->wakers[time.woken_by()] += time.seconds();
  }
  for (const v1::StackTime& time : stacks.path()) {
    if (time.link() == 0 || StateOf(time) != State::kWork) continue;
    const v1::StackTime& wait = stacks.links(static_cast<int>(time.link()) - 1);
    if (Site* site = site_of(wait, FramesOf(stacks, wait.node())))
      site->running[time.thread()].Add(RunningFunction(FramesOf(stacks, time.node())),
                                       time.seconds());
  }

  // Idle workers wait longest and matter least. They get their own list, so that they do not crowd
  // out other threads.
  std::array<google::protobuf::RepeatedPtrField<v1::Wait>, 2> lists;
  for (auto& [key, site] : sites) {
    const auto& [worker, frame, reason] = key;
    if (site.calls.seconds() < kShareOfWall * profile.wall_s()) continue;
    v1::Wait& wait = *lists[worker ? 1 : 0].Add();
    wait.set_seconds(site.calls.seconds());
    wait.set_reason(NameOf(reason));
    wait.set_worker(worker);
    for (const auto& [object, seconds] : site.objects) {
      if (object != nullptr && seconds > wait.seconds() / 2) *wait.mutable_object() = *object;
    }
    if (IsPython(*frame)) *wait.mutable_python() = *frame;
    if (const v1::Frame* call = site.calls.Heaviest()) *wait.mutable_frame() = *call;
    for (const uint32_t thread : site.threads) wait.add_tids(threads[thread].thread->tid());
    for (const auto& [thread, seconds] : site.wakers) {
      v1::Waker& waker = *wait.add_woken_by();
      waker.set_pid(threads[thread].process->pid());
      waker.set_tid(threads[thread].thread->tid());
      waker.set_comm(threads[thread].thread->comm());
      waker.set_seconds(seconds);
      if (const v1::Frame* function = site.running[thread].Heaviest())
        *waker.mutable_running() = *function;
    }
    KeepLargest(*wait.mutable_woken_by(), kMaxWakers);
  }
  for (auto& list : lists) {
    KeepLargest(list, kMaxWaits);
    profile.mutable_waits()->MergeFrom(list);
  }
}

}  // namespace spind
