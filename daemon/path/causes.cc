#include "daemon/path/causes.h"

namespace spind {
namespace {

constexpr size_t kMaxPeers = 512;
constexpr size_t kTicksForInference = 4096;

bool IsRunnable(const Moment& moment) { return moment.what.state != State::kBlocked; }

}  // namespace

Causes::Causes(const Tracks& tracks, const v1::Stacks& stacks, const std::vector<Instant>& ticks)
    : tracks_(tracks), stacks_(stacks) {
  for (size_t i = 0; i < ticks.size(); i += 1 + ticks.size() / kTicksForInference)
    ticks_.push_back(ticks[i]);
  for (const Track& track : tracks.all()) {
    if (!track.whose.process->launcher() && !track.whose.thread->dormant() &&
        track.whose.thread->tid() != 0)
      by_work_.push_back(&track);
  }
  std::ranges::stable_sort(by_work_, std::greater(),
                           [](const Track* track) { return track->whose.thread->time().work_s(); });
}

Causes::Cause Causes::Of(const Track& waiter, const Moment& moment, Instant tick) {
  const Track* waker = IsRunnable(moment) ? nullptr : WakerOf(waiter, moment, tick);
  if (waiter.whose.process->launcher() && !IsRunnable(moment))
    return OfLauncher(waiter, waker, tick);
  if (waker != nullptr) return {waker};
  if (moment.polls != Moment::Polls::kNothing)
    return Infer(waiter, moment,
                 moment.polls == Moment::Polls::kRanks ? Circle::kRanks : Circle::kThreads, tick);
  if (IsLibraryPolling(moment)) return Infer(waiter, moment, Circle::kFamily, tick);
  return IsRunnable(moment) ? Cause() : OfUnended(waiter, moment, tick);
}

// Python's packages often wait for their workers with brief sleeps, as joblib does.
bool Causes::IsLibraryPolling(const Moment& wait) const {
  constexpr auto kLongestNap = std::chrono::milliseconds(110);
  if (wait.what.reason != WaitReason::kSleep || wait.until - wait.from > kLongestNap) return false;
  const v1::Frame* line = InnermostPython(FramesOf(stacks_, wait.what.node));
  return line != nullptr && !IsUsersCode(*line);
}

const Track* Causes::WakerOf(const Track& waiter, const Moment& wait, Instant tick) const {
  constexpr auto kTimeToExit = std::chrono::milliseconds(50);
  const Track* waker = tracks_.Find(wait.waker);
  if (waker == nullptr) return nullptr;
  const v1::Process& own = *waiter.whose.process;
  const v1::Process& other = *waker->whose.process;
  if (&own != &other) {
    // A thread that is being killed was not waiting for its killer.
    if (own.exit_signal() != 0 && waiter.end - wait.until < kTimeToExit) return nullptr;
    // Any of a process's threads may be the last to exit.
    const bool exits = other.exited() && tracks_.TimeAt(other.end_s()) - wait.until < kTimeToExit;
    if (const Track* main = exits ? tracks_.FindId(other.pid(), tick) : nullptr) return main;
  }
  // A thread that does not exist yet is waiting for its creator.
  for (int i = 0; i < kLongestChain && waker != nullptr && tick < waker->start; ++i) {
    const Track* creator = tracks_.FindId(waker->whose.thread->creator_tid(), waker->start);
    waker = creator != waker ? creator : nullptr;
  }
  return waker;
}

// Much that wakes a launcher is its own housekeeping.
Causes::Cause Causes::OfLauncher(const Track& launcher, const Track* waker, Instant tick) {
  if (waker != nullptr && tracks_.Descends(waker->whose.process, launcher.whose.process))
    return {waker};
  Cause cause;
  for (const Track* track : PeersOf(launcher, Circle::kLaunched)) {
    if (!track->IsAlive(tick)) continue;
    if (cause.track != nullptr) return {cause.track, !cause.track->whose.process->has_rank()};
    cause.track = track;
  }
  return cause;
}

// For a wait that none of the job's threads has ended.
Causes::Cause Causes::OfUnended(const Track& waiter, const Moment& wait, Instant tick) {
  if (wait.what.object == 0) return {};
  const v1::Object& object = stacks_.objects(static_cast<int>(wait.what.object) - 1);
  const bool open = wait.period == Nanos(0);
  const ObjectKind kind = KindOf(object);
  const bool in_job = kind == ObjectKind::kLock || kind == ObjectKind::kChild ||
                      object.tid() != 0 || !object.pids().empty();
  if (!in_job || (object.timed() && !open)) return {};
  const uint32_t owner =
      object.pids_size() == 1 && !object.several() ? object.pids(0) : object.tid();
  if (const Track* track = tracks_.FindId(owner, tick); track != nullptr && track != &waiter)
    return {track, kind == ObjectKind::kMutex};
  return Infer(waiter, wait, Circle::kFamily, tick);
}

// Of the peers that are not waiting too, we choose the one whose present function most often goes
// with this thread's waiting. A bystander's functions go with it no more than with anything else.
Causes::Cause Causes::Infer(const Track& waiter, const Moment& wait, Circle circle, Instant tick) {
  constexpr double kWeightOfPrior = 2;
  constexpr double kLikely = 0.5;
  constexpr double kBonusForRunning = 0.1;
  const Coincidence& seen = CoincidenceOf(waiter, circle);
  const double prior = seen.overall.waiting / std::max(1.0, seen.overall.all);
  Cause cause{nullptr, true};
  double best = 0;
  for (const Track* peer : PeersOf(waiter, circle)) {
    const Moment* moment = peer != &waiter && peer->IsAlive(tick) ? peer->At(tick) : nullptr;
    if (moment == nullptr) continue;
    const WaitReason reason = moment->what.reason;
    const bool waits_too = circle == Circle::kRanks
                               ? moment->polls == Moment::Polls::kRanks
                               : moment->polls != Moment::Polls::kNothing ||
                                     reason == WaitReason::kLock || reason == WaitReason::kPipe;
    if (waits_too) continue;
    const auto found = seen.with.find(std::pair(peer, FunctionOf(*moment)));
    const Tries tries = found == seen.with.end() ? Tries() : found->second;
    const double chance = (tries.waiting + kWeightOfPrior * prior) / (tries.all + kWeightOfPrior);
    const bool teammate = wait.polls == Moment::Polls::kTeam && IsInSameRuntime(wait, *moment);
    if (circle == Circle::kThreads && !teammate && chance < kLikely && peer->never_waits) continue;
    const double score = chance + (teammate ? 1 : 0) + (IsRunnable(*moment) ? kBonusForRunning : 0);
    if (score <= best) continue;
    best = score;
    cause.track = peer;
  }
  return cause;
}

const std::vector<const Track*>& Causes::PeersOf(const Track& track, Circle circle) {
  const v1::Process* own = track.whose.process;
  const auto [entry, is_new] = peers_.try_emplace({own, circle});
  if (!is_new) return entry->second;
  const auto belongs = [&](const ThreadOf& other) {
    const v1::Process& process = *other.process;
    if (circle == Circle::kThreads) return &process == own;
    if (circle == Circle::kFamily) return &process == own || tracks_.Descends(&process, own);
    if (!IsMain(other) || &process == own) return false;
    if (circle == Circle::kRanks)
      return (process.has_rank() && own->has_rank() && process.step() == own->step()) ||
             process.ppid() == own->ppid();
    const Track* parent = tracks_.FindId(process.ppid(), tracks_.TimeAt(process.start_s()));
    return (parent == nullptr || parent->whose.process->launcher()) &&
           (tracks_.Descends(&process, own) ||
            (own->comm() == "srun" && process.step() != own->step()));
  };
  for (const Track* other : by_work_) {
    if (entry->second.size() == kMaxPeers) break;
    if (belongs(other->whose)) entry->second.push_back(other);
  }
  return entry->second;
}

const Causes::Coincidence& Causes::CoincidenceOf(const Track& waiter, Circle circle) {
  const auto [entry, is_new] = coincidences_.try_emplace({&waiter, circle});
  Coincidence& seen = entry->second;
  if (!is_new) return seen;
  for (auto tick = std::ranges::lower_bound(ticks_, waiter.start);
       tick != ticks_.end() && *tick <= waiter.end; ++tick) {
    const Moment* own = waiter.At(*tick);
    if (own == nullptr) continue;
    const bool waiting =
        circle == Circle::kFamily ? !IsRunnable(*own) : own->polls != Moment::Polls::kNothing;
    const auto count = [waiting](Tries& tries) {
      tries = {tries.all + 1, tries.waiting + (waiting ? 1 : 0)};
    };
    count(seen.overall);
    for (const Track* peer : PeersOf(waiter, circle)) {
      const Moment* moment = peer->IsAlive(*tick) ? peer->At(*tick) : nullptr;
      if (moment != nullptr) count(seen.with[{peer, FunctionOf(*moment)}]);
    }
  }
  return seen;
}

bool Causes::IsInSameRuntime(const Moment& spin, const Moment& other) {
  const auto [entry, is_new] = same_runtime_.try_emplace({spin.what.node, other.what.node});
  if (!is_new) return entry->second;
  const Frames own = FramesOf(stacks_, spin.what.node);
  const auto loop = std::find_if(own.rbegin(), own.rend(),
                                 [](const v1::Frame* frame) { return IsOwnNative(*frame); });
  return entry->second =
             loop != own.rend() &&
             std::ranges::any_of(FramesOf(stacks_, other.what.node), [&](const v1::Frame* frame) {
               return frame->library() == (*loop)->library();
             });
}

// A hash of the names of the program's own functions in the stack.
size_t Causes::FunctionOf(const Moment& moment) {
  const auto [entry, is_new] = functions_.try_emplace(moment.what.node);
  if (is_new) {
    for (const v1::Frame* frame : OwnCallers(FramesOf(stacks_, moment.what.node)))
      entry->second = entry->second * 31 + std::hash<std::string>()(frame->name());
  }
  return entry->second;
}

}  // namespace spind
