#include "daemon/path/path.h"

#include "daemon/path/causes.h"

namespace spind {
namespace {

// Where the path is at one tick.
struct Place {
  Instant tick;
  const Track* track = nullptr;
  const Moment* moment = nullptr;  // null if it is unknown
  uint32_t link = 0;
  bool inferred = false;
  const Moment* wait = nullptr;  // the one that led here
};

// The periods of a phase's moments.
struct Grain {
  std::map<Nanos, int64_t> samples;
  Nanos coarsest{};

  // That of the samples that stand for most time.
  Nanos Usual() const {
    const auto most = std::ranges::max_element(
        samples, {}, [](const auto& one) { return one.first * one.second; });
    return most == samples.end() ? Nanos(0) : most->first;
  }
};

std::vector<Grain> GrainsOf(const Tracks& tracks, const std::vector<Instant>& bounds) {
  std::vector<Grain> grains(bounds.size() - 1);
  for (const Track& track : tracks.all()) {
    for (const auto* moments : {&track.samples, &track.waits}) {
      for (const Moment& moment : *moments) {
        Grain& grain = grains[std::upper_bound(bounds.begin() + 1, bounds.end() - 1, moment.until) -
                              bounds.begin() - 1];
        grain.coarsest = std::max(grain.coarsest, moment.period);
        if (moment.IsSample()) ++grain.samples[moment.period];
      }
    }
  }
  return grains;
}

// A phase with no tick gets one in its middle.
std::vector<Instant> TicksIn(Instant from, Instant until, Nanos period) {
  constexpr int kMostTicks = 4096;
  std::vector<Instant> ticks;
  while ((until - from) / period > kMostTicks) period *= 2;
  for (Instant tick((from.time_since_epoch() / period + 1) * period); tick < until; tick += period)
    ticks.push_back(tick);
  if (ticks.empty()) ticks.push_back(from + (until - from) / 2);
  return ticks;
}

// The job's end waits for its outermost process, or for the last of them to end.
std::vector<const Track*> AnchorsOf(const Tracks& tracks) {
  std::vector<std::pair<std::tuple<bool, int, double, double>, const Track*>> ranked;
  for (const Track& track : tracks.all()) {
    const v1::Thread& thread = *track.whose.thread;
    ranked.push_back({{!IsMain(track.whose), tracks.DepthOf(track.whose.process), -thread.end_s(),
                       -thread.time().work_s()},
                      &track});
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& one) { return one.first; });
  std::vector<const Track*> anchors;
  anchors.reserve(ranked.size());
  for (const auto& [rank, track] : ranked) anchors.push_back(track);
  return anchors;
}

// Such a thread has waits that no tick shows. We go by the average thread of its process.
bool SleepsBetweenTicks(const Track& track) {
  constexpr double kSleepsInSecond = 250;
  const v1::Process& process = *track.whose.process;
  return static_cast<double>(process.counters().voluntary_switches()) >
         kSleepsInSecond * (process.end_s() - process.start_s()) * process.threads_size();
}

class PathFinder {
 public:
  PathFinder(const Tracks& tracks, const std::vector<Instant>& ticks, StackSums& sums)
      : sums_(sums), anchors_(AnchorsOf(tracks)), causes_(tracks, sums.stacks(), ticks) {}

  // If many ticks are unknown, that is because waits were kept only at some of them. The known
  // ticks would then favour running threads, so we use fewer ticks.
  std::vector<Place> Walk(Instant from, Instant until, Nanos period, Nanos coarsest) {
    constexpr size_t kTicksPerUnknown = 20;
    for (;; period *= 2) {
      std::vector<Place> places;
      size_t unknown = 0;
      for (const Instant tick : TicksIn(from, until, period)) {
        const auto anchor = std::ranges::find_if(
            anchors_, [&](const Track* track) { return track->IsAlive(tick); });
        places.push_back(Follow({tick, anchor == anchors_.end() ? nullptr : *anchor}));
        unknown += places.back().moment == nullptr ? 1 : 0;
      }
      if (unknown * kTicksPerUnknown <= places.size() || 2 * period > coarsest) return places;
    }
  }

  // A thread that others keep waiting for, and that never has to wait itself, sets the pace even
  // while they work. So the path stays with it, and then goes on with what it waited for last.
  void StayWithPacemakers(std::vector<Place>& places) {
    // Fewer ticks could be chance, with waits between them that we did not see. Ticks in a row
    // count only within one wait, since a brief cycle can keep in step with the ticks. We cannot
    // tell one spin from the next.
    constexpr ptrdiff_t kFewestAwaited = 8;
    constexpr ptrdiff_t kFewestInARow = 4;
    absl::flat_hash_map<const Track*, ptrdiff_t> judged_from;
    for (ptrdiff_t last = std::ssize(places) - 1; last >= 0; --last) {
      const Place end = places[last];
      if (end.link == 0 || end.moment == nullptr ||
          judged_from.try_emplace(end.track, last + 1).first->second <= last)
        continue;
      ptrdiff_t first = last + 1;
      ptrdiff_t awaited = 0;
      ptrdiff_t in_a_row = 0;
      const bool spins = end.wait != nullptr && end.wait->polls != Moment::Polls::kNothing;
      while (first > 0 && IsOnItsOwn(*end.track, places[first - 1].tick)) {
        awaited += places[--first].track == end.track ? 1 : 0;
        if (awaited == last + 1 - first && (spins || places[first].wait == end.wait))
          in_a_row = awaited;
      }
      judged_from[end.track] = first;
      const bool often_awaited = awaited >= kFewestAwaited && !SleepsBetweenTicks(*end.track);
      if ((!often_awaited && in_a_row < kFewestInARow) || awaited * 4 < last + 1 - first) continue;
      for (; last >= 0 && (last >= first || Waits(*end.track, places[last].tick)); --last) {
        const Place place = Follow({places[last].tick, end.track, nullptr, end.link, end.inferred});
        if (place.track != places[last].track && place.moment != nullptr) places[last] = place;
      }
      ++last;
    }
  }

 private:
  Place Follow(Place place) {
    constexpr size_t kMostHops = kLongestChain / 4;
    std::vector<const Track*> visited;
    while (place.track != nullptr && (place.moment = place.track->At(place.tick)) != nullptr) {
      visited.push_back(place.track);
      const Causes::Cause cause = causes_.Of(*place.track, *place.moment, place.tick);
      if (cause.track == nullptr || std::ranges::count(visited, cause.track) > 0 ||
          (visited.size() == 1 ? ChainOf(sums_.stacks(), place.link).size() : visited.size()) >
              kMostHops)
        break;
      StackSums::Key link = place.moment->what;
      link.link = place.link;
      link.inferred = cause.inferred;
      place = {
          place.tick,  cause.track, nullptr, sums_.AddLink(link), place.inferred || cause.inferred,
          place.moment};
    }
    return place;
  }

  bool Waits(const Track& track, Instant tick) {
    const Moment* moment = track.IsAlive(tick) ? track.At(tick) : nullptr;
    return moment != nullptr && causes_.Of(track, *moment, tick).track != nullptr;
  }

  bool IsOnItsOwn(const Track& track, Instant tick) {
    if (!track.IsAlive(tick)) return false;
    const Moment* moment = track.At(tick);
    return moment == nullptr || (moment->polls == Moment::Polls::kNothing && !Waits(track, tick));
  }

  StackSums& sums_;
  std::vector<const Track*> anchors_;
  Causes causes_;
};

StackSums::Key KeyOf(const Place& place) {
  StackSums::Key key{1, 0, State::kBlocked, WaitReason::kOther};
  if (place.moment != nullptr) {
    key = place.moment->what;
  } else if (place.track != nullptr) {
    const v1::Ledger& time = place.track->whose.thread->time();
    if (CpuSeconds(time) > time.blocked_s()) key = {1, 0, State::kWork, WaitReason::kNone};
    key.thread = place.track->number;
  }
  key.link = place.link;
  key.unknown = place.moment == nullptr;
  key.inferred = place.inferred && !key.unknown;
  return key;
}

}  // namespace

PathTimes FindPath(const Tracks& tracks, const std::vector<Instant>& bounds, StackSums& sums) {
  const std::vector<Grain> grains = GrainsOf(tracks, bounds);
  std::vector<Nanos> periods;
  std::vector<Instant> ticks;
  for (size_t i = 0; i < grains.size(); ++i) {
    // Where nothing ran, only waits matter, and they have exact times.
    constexpr int kTicksWithoutSamples = 256;
    const Nanos usual = grains[i].Usual() > Nanos(0) ? grains[i].Usual() : grains[i].coarsest;
    periods.push_back(
        usual > Nanos(0) ? usual : (bounds[i + 1] - bounds[i]) / kTicksWithoutSamples + Nanos(1));
    std::ranges::copy(TicksIn(bounds[i], bounds[i + 1], periods[i]), std::back_inserter(ticks));
  }
  PathFinder finder(tracks, ticks, sums);
  std::vector<Place> places;
  std::vector<size_t> starts = {0};
  for (size_t i = 0; i < grains.size(); ++i) {
    std::ranges::copy(finder.Walk(bounds[i], bounds[i + 1], periods[i], grains[i].coarsest),
                      std::back_inserter(places));
    starts.push_back(places.size());
  }
  finder.StayWithPacemakers(places);

  PathTimes path;
  for (size_t i = 0; i < grains.size(); ++i) {
    const double each_s =
        Seconds(bounds[i + 1] - bounds[i]) / static_cast<double>(starts[i + 1] - starts[i]);
    for (size_t at = starts[i]; at < starts[i + 1]; ++at) {
      sums.AddTime(KeyOf(places[at]), each_s);
      path.ticks.emplace_back(places[at].tick, each_s);
    }
    path.phases.push_back(sums.TakeTimes());
  }
  for (const Times& phase : path.phases) {
    for (const v1::StackTime& time : phase) sums.AddTime(StackSums::KeyOf(time), time.seconds());
  }
  path.whole = sums.TakeTimes();
  return path;
}

}  // namespace spind
