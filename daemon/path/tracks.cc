#include "daemon/path/tracks.h"

#include "lib/profile/roles.h"

namespace spind {
namespace {

const Moment* Spanning(const std::vector<Moment>& moments, Instant time) {
  const auto after = std::ranges::upper_bound(moments, time, {}, &Moment::from);
  return after != moments.begin() && time < std::prev(after)->until ? &*std::prev(after) : nullptr;
}

// A long wait is reported many times. We keep the last report.
void PutInOrder(std::vector<Moment>& moments) {
  std::ranges::sort(moments, [](const Moment& a, const Moment& b) {
    return std::tie(a.from, b.period, b.until) < std::tie(b.from, a.period, a.until);
  });
  moments.erase(std::ranges::unique(moments, {}, &Moment::from).begin(), moments.end());
}

// Whoever ends the last of several waits at one place is the cause of those that timed out. The
// kernel follows waits that come straight after each other, however brief. Here we add those with a
// short errand between them.
void FindWakersOfTimeouts(Track& track) {
  absl::flat_hash_map<uint32_t, const Moment*> next_at;
  for (auto wait = track.waits.rbegin(); wait != track.waits.rend(); ++wait) {
    if (wait->what.reason != WaitReason::kLock && wait->what.reason != WaitReason::kPipe) continue;
    const Moment* next = std::exchange(next_at[wait->what.node], &*wait);
    if (wait->waker != ThreadKey{}) continue;
    if (const Moment* retries = Spanning(track.retries, wait->from)) {
      wait->waker = retries->waker;
    } else if (next != nullptr && wait->timed &&
               next->from - wait->until < wait->until - wait->from) {
      wait->waker = next->waker;
    }
  }
}

// A few yields between pieces of work are not waits.
bool NeverWaits(const Track& track) {
  constexpr double kMostYielding = 0.25;
  constexpr double kMostWaiting = 0.01;
  const v1::Thread& thread = *track.whose.thread;
  double spins = 0;
  double yields = 0;
  for (const Moment& sample : track.samples) {
    spins += sample.what.state == State::kSpin ? 1 : 0;
    yields += sample.what.state == State::kSpin && sample.only_yields ? 1 : 0;
  }
  const double yield_s = thread.time().spin_s() * yields / std::max(1.0, spins);
  return yield_s < kMostYielding * CpuSeconds(thread.time()) &&
         thread.time().spin_s() - yield_s + thread.time().blocked_s() <
             kMostWaiting * thread.lifetime_s();
}

}  // namespace

const Moment* Track::At(Instant tick) const {
  if (const Moment* wait = Spanning(waits, tick)) return wait;
  auto nearest = std::ranges::lower_bound(samples, tick, {}, &Moment::from);
  if (nearest != samples.begin() &&
      (nearest == samples.end() || tick - std::prev(nearest)->from < nearest->from - tick))
    --nearest;
  const bool near =
      nearest != samples.end() && 2 * std::chrono::abs(nearest->from - tick) <= nearest->period;
  return near ? &*nearest : nullptr;
}

Tracks::Tracks(const v1::Profile& profile, Instant begin)
    : profile_(profile), begin_(begin), threads_(NumberThreads(profile)) {
  const std::vector<int> parents = ParentsOf(profile);
  for (int i = 0; i < profile.processes_size(); ++i)
    parents_[&profile.processes(i)] = parents[i] < 0 ? nullptr : &profile.processes(parents[i]);
}

void Tracks::Name(ThreadKey key, uint32_t number) {
  const v1::Thread& thread = *threads_[number].thread;
  if (thread.tid() == 0) return;
  Track& track = tracks_.emplace_back(
      Track{number, threads_[number], TimeAt(thread.start_s()), TimeAt(thread.end_s())});
  by_key_[key] = &track;
  by_id_[thread.tid()].push_back(&track);
}

void Tracks::Add(ThreadKey key, const Moment& moment, bool is_retries) {
  Track*& track = by_key_[key];
  if (track == nullptr)
    track = &tracks_.emplace_back(
        Track{moment.what.thread, threads_[moment.what.thread], Instant::max(), Instant::min()});
  if (track->whose.thread->tid() == 0) {
    track->start = std::min(track->start, moment.from - moment.period / 2);
    track->end = std::max(track->end, moment.until + moment.period / 2);
  }
  (is_retries          ? track->retries
   : moment.IsSample() ? track->samples
                       : track->waits)
      .push_back(moment);
}

void Tracks::Close() {
  for (Track& track : tracks_) {
    for (auto* moments : {&track.waits, &track.samples, &track.retries}) PutInOrder(*moments);
    FindWakersOfTimeouts(track);
    track.never_waits = NeverWaits(track);
  }
}

const Track* Tracks::Find(ThreadKey key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : found->second;
}

const Track* Tracks::FindId(uint32_t tid, Instant time) const {
  const auto found = by_id_.find(tid);
  if (found == by_id_.end()) return nullptr;
  const auto alive =
      std::ranges::find_if(found->second, [&](const Track* one) { return one->IsAlive(time); });
  return alive == found->second.end() ? nullptr : *alive;
}

int Tracks::DepthOf(const v1::Process* process) const {
  int depth = 0;
  while ((process = parents_.at(process)) != nullptr) ++depth;
  return depth;
}

bool Tracks::Descends(const v1::Process* process, const v1::Process* ancestor) const {
  while (process != nullptr && (process = parents_.at(process)) != ancestor) continue;
  return process != nullptr;
}

}  // namespace spind
