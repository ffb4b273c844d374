// Compares the ranks of a node at each tick. docs/mpi.md has the method.
#include <cmath>

#include "daemon/path/path.h"
#include "lib/catalog/mpi.h"
#include "lib/profile/mpi_spots.h"

namespace spind {
namespace {

// What a rank is doing at a tick. kAround is before MPI_Init or after MPI_Finalize. A rank is
// kQueued if it has lost its CPU inside MPI.
enum class Posture : uint8_t { kAbsent, kAround, kUseful, kMoves, kPolls, kQueued };

bool IsPolling(Posture posture) { return posture >= Posture::kPolls; }

struct RankAtTicks {
  const Track* track;
  std::vector<Posture> postures;
  std::vector<uint32_t> nodes;
  double mpi_from_s = 0;
};

// A series of shares, one for each tick, and what is usual near each tick.
class Series {
 public:
  void Add(double share) { sums_.push_back(sums_.back() + share); }
  size_t size() const { return sums_.size() - 1; }
  double At(size_t tick) const { return sums_[tick + 1] - sums_[tick]; }
  double Near(size_t tick) const {
    constexpr size_t kReach = 32;
    const size_t from = tick - std::min(tick, kReach);
    const size_t until = std::min(size(), tick + kReach + 1);
    return (sums_[until] - sums_[from] - At(tick)) /
           static_cast<double>(std::max<size_t>(1, until - from - 1));
  }

 private:
  std::vector<double> sums_ = {0};
};

// Tests whether something goes with a rank's polling, or is only as common then as at other times.
class Dependence {
 public:
  void Add(double seen, double usual) { ++tries_, seen_ += seen, usual_ += usual; }
  bool Holds() const { return IsRarer(seen_, usual_) || IsRarer(tries_ - seen_, tries_ - usual_); }
  // Whether there were enough tries, of both outcomes, that a strong one would have shown.
  bool WouldShow() const { return std::min(usual_, tries_ - usual_) >= 2 * kSigmas * kSigmas; }

 private:
  static constexpr double kSigmas = 3;

  static bool IsRarer(double seen, double usual) {
    constexpr double kMuchRarer = 0.6;
    return seen < kMuchRarer * usual && usual - seen > kSigmas * std::sqrt(std::abs(usual));
  }

  double tries_ = 0;
  double seen_ = 0;
  double usual_ = 0;
};

// If calls are brief, a poll says nothing about the next ticks, or about the peers at this one.
struct SiteTests {
  v1::Meeting::Pace Pace() const {
    return std::ranges::any_of(next_ticks, &Dependence::Holds) ? v1::Meeting::LASTING
           : peers.Holds()                                     ? v1::Meeting::PAIRED
           : peers.WouldShow()                                 ? v1::Meeting::BRIEF
                                                               : v1::Meeting::UNKNOWN;
  }

  // Turns of about one tick say nothing about the very next one.
  std::array<Dependence, 4> next_ticks;
  Dependence peers;
};

class MeetingFinder {
 public:
  MeetingFinder(const Tracks& tracks, const Ticks& ticks, const v1::Stacks& stacks)
      : ticks_(ticks), spots_(stacks), counts_(ticks.size()) {
    std::map<const v1::Process*, std::pair<size_t, const Track*>> callers;
    for (const Track& track : tracks.all()) {
      if (!track.whose.process->has_rank() || track.whose.process->launcher()) continue;
      const size_t calls = (IsMain(track.whose) ? 1 : 0) +
                           std::ranges::count_if(track.samples, [&](const Moment& sample) {
                             return !spots_.At(sample.what.node).routine.empty();
                           });
      if (auto& most = callers[track.whose.process]; calls > most.first) most = {calls, &track};
    }
    for (const auto& [process, caller] : callers) {
      if (caller.second != nullptr) ranks_.push_back(Follow(*caller.second, tracks.TimeAt(0)));
    }
  }

  void Write(v1::Stacks& stacks, v1::Profile& profile) {
    std::map<std::pair<uint32_t, uint32_t>, v1::Meeting> meetings;
    std::map<const v1::Process*, double> inits;
    for (const RankAtTicks& rank : ranks_) {
      Compare(rank, meetings);
      inits[rank.track->whose.process] = rank.mpi_from_s;
    }
    for (auto& [key, meeting] : meetings) {
      const MpiSpot& spot = spots_.At(key.second);
      if (!spot.inside && meeting.awaited_s() == 0 && meeting.around_s() == 0) continue;
      meeting.set_thread(key.first);
      meeting.set_node(key.second);
      if (spot.inside) meeting.set_pace(sites_[{spot.routine, spot.line}].Pace());
      *stacks.add_meetings() = std::move(meeting);
    }
    for (v1::Process& process : *profile.mutable_processes())
      process.set_mpi_from_s(inits[&process]);
  }

 private:
  // How many ranks have each posture.
  using Counts = std::array<int, static_cast<size_t>(Posture::kQueued) + 1>;

  RankAtTicks Follow(const Track& track, Instant begin) {
    RankAtTicks rank{&track, std::vector<Posture>(ticks_.size()),
                     std::vector<uint32_t>(ticks_.size())};
    size_t begun = 0;
    size_t ending = ticks_.size();
    for (size_t i = 0; i < ticks_.size(); ++i) {
      const Moment* moment = track.IsAlive(ticks_[i].first) ? track.At(ticks_[i].first) : nullptr;
      if (moment == nullptr) continue;
      const MpiSpot& spot = spots_.At(rank.nodes[i] = moment->what.node);
      if (IsMpiInit(spot.routine)) {
        begun = i + 1;
        rank.mpi_from_s = Seconds(ticks_[i].first - begin);
        continue;
      }
      if (IsMpiFinalize(spot.routine)) ending = std::min(ending, i);
      rank.postures[i] = !spot.inside                                           ? Posture::kUseful
                         : moment->what.state == State::kRunqueue               ? Posture::kQueued
                         : IsWorkInMpi(moment->what.state, moment->what.reason) ? Posture::kMoves
                                                                                : Posture::kPolls;
    }
    for (size_t i = 0; i < ticks_.size(); ++i) {
      if (rank.postures[i] == Posture::kUseful && (i < begun || i > ending))
        rank.postures[i] = Posture::kAround;
      ++counts_[i][static_cast<size_t>(rank.postures[i])];
    }
    return rank;
  }

  // How many of the rank's peers have one of these postures at a tick.
  int Peers(const RankAtTicks& rank, size_t tick, std::initializer_list<Posture> postures) const {
    int peers = 0;
    for (const Posture posture : postures)
      peers +=
          counts_[tick][static_cast<size_t>(posture)] - (rank.postures[tick] == posture ? 1 : 0);
    return peers;
  }

  void Compare(const RankAtTicks& rank,
               std::map<std::pair<uint32_t, uint32_t>, v1::Meeting>& meetings) {
    using enum Posture;
    Series own;
    Series others;
    for (size_t i = 0; i < ticks_.size(); ++i) {
      own.Add(IsPolling(rank.postures[i]) ? 1 : 0);
      others.Add(static_cast<double>(Peers(rank, i, {kPolls, kQueued})) /
                 std::max(1, Peers(rank, i, {kUseful, kMoves, kPolls, kQueued})));
    }
    for (size_t i = 0; i < ticks_.size(); ++i) {
      const Posture posture = rank.postures[i];
      if (posture == kAbsent || posture == kMoves) continue;
      const double seconds = ticks_[i].second;
      v1::Meeting& meeting = meetings[{rank.track->number, rank.nodes[i]}];
      meeting.set_seconds(meeting.seconds() + seconds);
      if (posture == kAround) meeting.set_around_s(meeting.around_s() + seconds);
      if (posture == kUseful)
        meeting.set_awaited_s(meeting.awaited_s() +
                              seconds * Peers(rank, i, {kPolls}) / (1 + Peers(rank, i, {kUseful})));
      if (!IsPolling(posture)) continue;
      if (Peers(rank, i, {kUseful, kQueued}) > 0) {
        meeting.set_behind_s(meeting.behind_s() + seconds);
      } else if (Peers(rank, i, {kMoves}) == 0) {
        meeting.set_alone_s(meeting.alone_s() + seconds);
      }
      const MpiSpot& spot = spots_.At(rank.nodes[i]);
      SiteTests& tests = sites_[{spot.routine, spot.line}];
      for (size_t next = i + 1; next < ticks_.size() && next <= i + tests.next_ticks.size();
           ++next) {
        if (rank.postures[next] != kAbsent)
          tests.next_ticks[next - i - 1].Add(own.At(next), own.Near(i));
      }
      if (Peers(rank, i, {kUseful, kMoves, kPolls, kQueued}) > 0)
        tests.peers.Add(others.At(i), others.Near(i));
    }
  }

  const Ticks& ticks_;
  MpiSpots spots_;
  std::vector<Counts> counts_;
  std::vector<RankAtTicks> ranks_;
  std::map<std::pair<std::string_view, const v1::Frame*>, SiteTests> sites_;
};

}  // namespace

void FindMeetings(const Tracks& tracks, const Ticks& ticks, v1::Stacks& stacks,
                  v1::Profile& profile) {
  MeetingFinder(tracks, ticks, stacks).Write(stacks, profile);
}

}  // namespace spind
