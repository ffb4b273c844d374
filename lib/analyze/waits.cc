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
};

// Where in its own native code the thread waits: below the innermost line of Python, if any.
const v1::Frame* WaitingCall(const Frames& frames) {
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
  std::vector<Tally> running(threads.size());
  std::map<std::tuple<bool, const v1::Frame*, WaitReason>, Site> sites;
  for (const v1::StackTime& time : profile.stacks().times()) {
    const Frames frames = FramesOf(profile.stacks(), time.node());
    if (StateOf(time) == State::kWork)
      running[time.thread()].Add(RunningFunction(frames), time.seconds());
    if (StateOf(time) != State::kBlocked) continue;
    const v1::Frame* python = InnermostPython(frames);
    const v1::Frame* call = WaitingCall(frames);
    if (python == nullptr && call == nullptr) continue;
    const auto& [process, thread] = threads[time.thread()];
    const bool worker = python == nullptr && thread->tid() != process->pid();
    Site& site = sites[{worker, python != nullptr ? python : call, ReasonOf(time)}];
    site.calls.Add(call, time.seconds());
    site.threads.insert(time.thread());
    if (time.woken_by() != 0) site.wakers[time.woken_by()] += time.seconds();
  }

  // Idle workers wait longest and matter least. They get their own list, so that they do not crowd
  // out other threads.
  std::array<google::protobuf::RepeatedPtrField<v1::Wait>, 2> lists;
  for (const auto& [key, site] : sites) {
    const auto& [worker, frame, reason] = key;
    if (site.calls.seconds() < kShareOfWall * profile.wall_s()) continue;
    v1::Wait& wait = *lists[worker ? 1 : 0].Add();
    wait.set_seconds(site.calls.seconds());
    wait.set_reason(NameOf(reason));
    wait.set_worker(worker);
    if (IsPython(*frame)) *wait.mutable_python() = *frame;
    if (const v1::Frame* call = site.calls.Heaviest()) *wait.mutable_frame() = *call;
    for (const uint32_t thread : site.threads) wait.add_tids(threads[thread].thread->tid());
    for (const auto& [thread, seconds] : site.wakers) {
      v1::Waker& waker = *wait.add_woken_by();
      waker.set_pid(threads[thread].process->pid());
      waker.set_tid(threads[thread].thread->tid());
      waker.set_comm(threads[thread].thread->comm());
      waker.set_seconds(seconds);
      if (const v1::Frame* function = running[thread].Heaviest())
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
