#include "lib/mpi/world.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "lib/catalog/mpi.h"

namespace spind {
namespace {

// No network needs this long for a small message, so a longer call waits for its peer.
constexpr double kLongCall = 60e-6;
constexpr double kLargeMessage = 64 << 10;
// Calls that pass this many bytes a second are busy with them, even if a network card does the
// work.
constexpr double kBusyRate = 200e6;
// The shares of a site's time that show large messages, and many small ones.
constexpr double kMuchCopying = 0.15;
constexpr double kMuchOverhead = 0.1;

double LifeOf(const v1::RankDetail* rank) { return rank->end_s() - rank->start_s(); }

bool IsInRun(const std::string& routine) { return !IsMpiInit(routine) && !IsMpiFinalize(routine); }

v1::Meeting::Pace UsualPace(const v1::MpiPlace& place) {
  const auto usual = std::ranges::max_element(place.paces_s()) - place.paces_s().begin();
  return usual < v1::Meeting::Pace_ARRAYSIZE ? static_cast<v1::Meeting::Pace>(usual)
                                             : v1::Meeting::UNKNOWN;
}

// The mean length of a call, if the probes show it. For calls that were too fast to count, the time
// from one to the next bounds it.
std::optional<double> LengthOfCall(const v1::MpiCount* count, double seconds) {
  if (count == nullptr) return std::nullopt;
  if (!count->calls().lower_bound() && count->calls().count() > 0)
    return seconds / static_cast<double>(count->calls().count());
  if (count->fast_calls() > 0) return count->fast_s() / count->fast_calls();
  return std::nullopt;
}

}  // namespace

void MpiTime::Add(const MpiTime& more) {
  seconds += more.seconds;
  late_s += more.late_s;
  unsplit_s += more.unsplit_s;
  brief_s += more.brief_s;
  bulk_s += more.bulk_s;
}

v1::MpiCalls CallsOf(const v1::MpiCount& count) {
  v1::MpiCalls calls = count.calls();
  calls.set_sized(
      std::accumulate(count.size_calls().begin(), count.size_calls().end(), uint64_t{0}));
  calls.set_bytes(
      std::accumulate(count.size_bytes().begin(), count.size_bytes().end(), uint64_t{0}));
  uint64_t passed = 0;
  for (int i = 0; i < std::min(count.size_calls_size(), count.size_bytes_size()); ++i) {
    if (count.size_calls(i) == 0 || 2 * (passed += count.size_calls(i)) < calls.sized()) continue;
    calls.set_typical_bytes(count.size_bytes(i) / count.size_calls(i));
    break;
  }
  return calls;
}

World::World(const v1::MpiDetail& detail) : detail_(detail) {
  const std::vector<const v1::RankDetail*> lives = ChooseLaunch();
  if (lives.empty()) return;
  const std::vector<SiteKind> kinds = JudgeSites(lives);
  // The nodes' windows can differ a little, and that must not look like imbalance.
  double window_s = 0;
  for (size_t i = 0; i < lives.size(); ++i) {
    const v1::RankDetail* life = lives[i];
    if (!life->exited()) window_s = std::max(window_s, LifeOf(life));
    if (i == 0 || lives[i - 1]->rank() != life->rank()) continue;
    const v1::RankDetail* before = lives[i - 1];
    mixed_ = mixed_ || 2 * (std::min(before->end_s(), life->end_s()) - life->start_s()) >
                           std::min(LifeOf(before), LifeOf(life));
  }
  for (const v1::RankDetail* life : lives) {
    const bool cut_off = !life->exited() && 2 * LifeOf(life) > window_s && LifeOf(life) > 0;
    AddLife(*life, cut_off ? window_s / LifeOf(life) : 1, kinds);
  }
  double useful_s = 0;
  for (const RankTimes& rank : ranks_) {
    useful_s += rank.useful_s;
    most_useful_s_ = std::max(most_useful_s_, rank.useful_s);
  }
  const auto count = static_cast<double>(ranks_.size());
  mean_useful_s_ = useful_s / count;
  double transfer_s = 0;
  for (RankTimes& rank : ranks_) {
    SettleLateness(rank, useful_s - rank.useful_s);
    run_s_ = std::max(run_s_, rank.useful_s + rank.mpi.seconds);
    transfer_s += (rank.mpi.seconds - rank.mpi.late_s) / count;
  }
  ideal_s_ = std::max(most_useful_s_, run_s_ - transfer_s);
}

std::vector<const v1::RankDetail*> World::ChooseLaunch() {
  std::map<uint32_t, double> seconds;
  for (const v1::RankDetail& rank : detail_.ranks()) {
    const double own_s = seconds[rank.launched_ranks()] += LifeOf(&rank);
    if (own_s >= seconds[launched_]) launched_ = rank.launched_ranks();
  }
  std::vector<const v1::RankDetail*> lives;
  for (const v1::RankDetail& rank : detail_.ranks()) {
    if (rank.launched_ranks() == launched_) lives.push_back(&rank);
  }
  std::ranges::sort(lives, {},
                    [](const auto* one) { return std::pair(one->rank(), one->start_s()); });
  return lives;
}

const v1::MpiCount* World::CountOf(std::string_view routine) const {
  const auto found = std::ranges::find(detail_.counts(), routine, &v1::MpiCount::function);
  return found == detail_.counts().end() ? nullptr : &*found;
}

size_t World::missing() const {
  const size_t least = ranks_.empty() ? 0 : size_t{ranks_.back().detail->rank()} + 1;
  return std::max({size_t{launched_}, least, ranks_.size()}) - ranks_.size();
}

std::vector<World::SiteKind> World::JudgeSites(
    const std::vector<const v1::RankDetail*>& lives) const {
  struct Sums {
    double seconds = 0;
    double work_s = 0;
    double copy_s = 0;
  };
  std::vector<Sums> sites(places());
  for (const v1::RankDetail* life : lives) {
    for (int i = 0; i < life->places_size(); ++i) {
      Sums& sums = sites[life->places(i)];
      sums = {sums.seconds + life->seconds(i), sums.work_s + life->work_s(i),
              sums.copy_s + life->copy_s(i)};
    }
  }
  std::map<std::string_view, double> routines_s;
  for (uint32_t i = 0; i < places(); ++i) routines_s[place(i).function()] += sites[i].seconds;
  // A wait has no size of its own. It completes the calls that only start a transfer.
  v1::MpiCalls started;
  for (const char* routine : {"MPI_Isend", "MPI_Issend", "MPI_Iallreduce", "MPI_Put", "MPI_Get"}) {
    const v1::MpiCalls calls = CountOf(routine) == nullptr ? started : CallsOf(*CountOf(routine));
    if (calls.bytes() > started.bytes()) started = calls;
  }

  std::vector<SiteKind> kinds(places());
  for (uint32_t i = 0; i < places(); ++i) {
    const std::string& routine = place(i).function();
    if (routine.empty()) continue;
    const Sums& sums = sites[i];
    const v1::MpiCount* count = CountOf(routine);
    const bool completes = routine.starts_with("MPI_Wait") || routine == "MPI_Win_fence";
    // The size of a receive is only that of its buffer.
    const v1::MpiCalls calls = completes                                   ? started
                               : count == nullptr || routine == "MPI_Recv" ? v1::MpiCalls()
                                                                           : CallsOf(*count);
    kinds[i].bulk = sums.copy_s >= kMuchCopying * sums.seconds ||
                    (static_cast<double>(calls.typical_bytes()) >= kLargeMessage &&
                     static_cast<double>(calls.bytes()) >= kBusyRate * routines_s[routine]);
    const v1::Meeting::Pace seen = UsualPace(place(i));
    const std::optional<double> call_s = LengthOfCall(count, routines_s[routine]);
    // A routine that only tests is called very often, however long the wait is.
    const bool tests = MpiRoutineTests(routine);
    const bool has_overhead = sums.work_s - sums.copy_s >= kMuchOverhead * sums.seconds;
    kinds[i].pace = seen == v1::Meeting::LASTING || IsMpiFinalize(routine) ? Pace::kLong
                    : call_s                 ? (*call_s > kLongCall ? Pace::kLong : Pace::kBrief)
                    : has_overhead && !tests ? Pace::kBrief
                    : seen == v1::Meeting::PAIRED ? Pace::kLong
                    : seen == v1::Meeting::BRIEF  ? Pace::kBrief
                                                  : Pace::kUnknown;
  }
  return kinds;
}

void World::AddLife(const v1::RankDetail& life, double scale, const std::vector<SiteKind>& kinds) {
  if (mixed_ || ranks_.empty() || ranks_.back().detail->rank() != life.rank())
    ranks_.push_back({&life});
  RankTimes& rank = ranks_.back();
  if (LifeOf(&life) > LifeOf(rank.detail)) rank.detail = &life;
  rank.spin_s += scale * life.spin_s();
  rank.thread_work_s += scale * life.thread_work_s();
  rank.places.reserve(rank.places.size() + life.places_size());
  for (int i = 0; i < life.places_size(); ++i) {
    const std::string& routine = place(life.places(i)).function();
    const SiteKind& kind = kinds[life.places(i)];
    MpiTime time{scale * life.seconds(i)};
    double polls_s = std::max(0.0, time.seconds - scale * life.work_s(i));
    const double behind_s = std::min(polls_s, scale * life.behind_s(i));
    const double alone_s = std::min(polls_s - behind_s, scale * life.alone_s(i));
    if (routine.empty()) {
      rank.useful_s += time.seconds;
      polls_s = 0;
    } else if (IsMpiInit(routine)) {
      time.unsplit_s = time.seconds;
      polls_s = 0;
    } else {
      // While all of a node's ranks poll for long, they can be waiting only for other nodes.
      if (kind.pace == Pace::kLong) rank.behind_s += time.late_s = behind_s;
      if (kind.pace == Pace::kLong && !kind.bulk)
        (life.has_remote_peers() && !IsMpiFinalize(routine) ? time.late_s : time.unsplit_s) +=
            alone_s;
      if (kind.pace == Pace::kUnknown && !kind.bulk) time.unsplit_s = polls_s;
      // Reading and writing files is neither, and has a finding of its own.
      if (!IsMpiFile(routine) && (kind.bulk || kind.pace == Pace::kBrief))
        (kind.bulk ? time.bulk_s : time.brief_s) = time.moving_s();
    }
    rank.places.push_back({life.places(i), time, static_cast<float>(polls_s), life.awaited_s(i)});
  }
}

// The sums bound how long a rank waited for late peers, whatever the ticks show. It waited at least
// for as long as the busiest rank did more. It waited at most for as long as the others did
// anything.
void World::SettleLateness(RankTimes& rank, double others_useful_s) const {
  const auto sum = [&](const auto& part) {
    double seconds = 0;
    for (const RankTimes::AtPlace& at : rank.places) seconds += part(at);
    return seconds;
  };
  const auto late = [](const RankTimes::AtPlace& at) { return at.time.late_s; };
  const auto unsplit = [](const RankTimes::AtPlace& at) {
    return std::min<double>(at.polls_s, at.time.unsplit_s);
  };
  const auto moving = [](const RankTimes::AtPlace& at) {
    return std::max(0.0, at.polls_s - at.time.late_s - at.time.unsplit_s);
  };
  const double late_s = sum(late);
  const double lacking_s = mixed_ ? 0 : std::max(0.0, most_useful_s_ - rank.useful_s - late_s);
  const auto share = [](double part, double whole) {
    return whole > 0 ? std::clamp(part / whole, 0.0, 1.0) : 0;
  };
  const double of_unsplit = share(lacking_s, sum(unsplit));
  const double of_moving = share(lacking_s - sum(unsplit), sum(moving));
  const bool whole = missing() == 0 && launched_ > 0;
  const double of_late = whole ? share(late_s - others_useful_s, late_s) : 0;
  for (RankTimes::AtPlace& at : rank.places) {
    MpiTime& time = at.time;
    const double moved_s = of_moving * moving(at);
    const double change_s = of_unsplit * unsplit(at) - of_late * time.late_s;
    time.late_s += change_s + moved_s;
    time.unsplit_s -= change_s;
    time.brief_s = std::max(0.0, time.brief_s - moved_s);
    time.bulk_s = std::max(0.0, time.bulk_s - moved_s);
    const std::string& routine = place(at.place).function();
    if (!routine.empty() && IsInRun(routine)) rank.mpi.Add(time);
    if (IsMpiFinalize(routine)) rank.late_at_end_s += time.late_s;
  }
}

}  // namespace spind
