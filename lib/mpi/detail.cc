#include <set>

#include "absl/container/flat_hash_map.h"
#include "lib/catalog/mpi.h"
#include "lib/catalog/runtimes.h"
#include "lib/mpi/mpi.h"
#include "lib/profile/mpi_spots.h"

namespace spind {
namespace {

// What a node sends is bounded: its smaller places are added up without their lines.
constexpr size_t kMostSites = 64;
constexpr size_t kMostOtherPlaces = 32;
constexpr int kStepsOfTimeline = 64;

// A call site, a line of Python, or a native function.
struct PlaceKey {
  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that orderings are compared with
  auto operator<=>(const PlaceKey&) const = default;
  PlaceKey WithoutLine() const { return {routine, {}, 0, state, reason}; }

  std::string_view routine;
  FunctionKey function;
  uint32_t line;
  State state;
  WaitReason reason;
};

PlaceKey KeyOfPlace(std::string_view routine, const v1::Frame* frame, State state,
                    WaitReason reason) {
  PlaceKey key{routine, {}, 0, State::kWork, WaitReason::kNone};
  if (routine.empty() && state != State::kSpin) key.state = state, key.reason = reason;
  // Where a thread lost its CPU says nothing about the cause.
  if (frame == nullptr || key.state == State::kRunqueue) return key;
  key.function = KeyOf(*frame);
  if (!routine.empty() || IsPython(*frame)) key.line = frame->line();
  return key;
}

// One rank's time at one place. The last four are in the seconds of ticks.
struct PlaceSums {
  void Add(const PlaceSums& more) {
    seconds += more.seconds, work_s += more.work_s, copy_s += more.copy_s;
    polls += more.polls, behind += more.behind, alone += more.alone, awaited += more.awaited;
  }

  double seconds = 0;
  double work_s = 0;
  double copy_s = 0;
  double polls = 0;
  double behind = 0;
  double alone = 0;
  double awaited = 0;
};

struct PlaceFacts {
  Tally lines;
  std::array<double, v1::Meeting::Pace_ARRAYSIZE> paces_s{};
  double most_s = 0;  // of one rank
  uint32_t index = 0;
};

class RankReader {
 public:
  explicit RankReader(const v1::Profile& profile)
      : profile_(profile), threads_(NumberThreads(profile)), spots_(profile.stacks()) {
    FindCallers();
    absl::flat_hash_map<std::pair<uint32_t, uint32_t>, double> around;
    for (const v1::Meeting& meeting : profile.stacks().meetings()) {
      if (meeting.seconds() <= 0 || !ranks_.contains(meeting.thread())) continue;
      double& share = around[{meeting.thread(), meeting.node()}];
      share = std::clamp(meeting.around_s() / meeting.seconds(), share, 1.0);
      AddMeeting(meeting);
    }
    for (const v1::StackTime& time : profile.stacks().times()) {
      if (!threads_[time.thread()].process->has_rank()) continue;
      const auto found = around.find(std::pair(time.thread(), time.node()));
      AddTime(time, time.seconds() * (found == around.end() ? 1 : 1 - found->second));
    }
  }

  void Write(v1::MpiDetail& detail) {
    const std::map<PlaceKey, PlaceKey> kept = ChoosePlaces(detail);
    std::map<uint32_t, std::set<uint32_t>> here;  // by the size of their launch
    for (const auto& [number, places] : ranks_) {
      v1::RankDetail& rank = *detail.add_ranks();
      Describe(number, rank);
      here[rank.launched_ranks()].insert(rank.rank());
      std::map<uint32_t, PlaceSums> sums;
      for (const auto& [key, more] : places) sums[places_[kept.at(key)].index].Add(more);
      for (const auto& [index, one] : sums) WritePlace(index, one, rank);
    }
    for (v1::RankDetail& rank : *detail.mutable_ranks())
      rank.set_has_remote_peers(here[rank.launched_ranks()].size() != rank.launched_ranks());
    AddTimelines(detail);
  }

 private:
  // A rank's time is that of the thread that spends longest in MPI, which is nearly always the main
  // one.
  void FindCallers() {
    std::vector<double> in_mpi_s(threads_.size());
    for (const v1::StackTime& time : profile_.stacks().times()) {
      if (!threads_[time.thread()].process->has_rank()) continue;
      const MpiSpot& spot = spots_.At(time.node());
      if (spot.routine.empty()) continue;
      in_mpi_s[time.thread()] += time.seconds();
      routines_[spot.line][spot.routine] += time.seconds();
    }
    std::map<const v1::Process*, uint32_t> callers;
    const auto weight = [&](uint32_t one) {
      return std::pair(in_mpi_s[one], IsMain(threads_[one]));
    };
    for (uint32_t number = 1; number < threads_.size(); ++number) {
      if (!threads_[number].process->has_rank() || threads_[number].thread->tid() == 0) continue;
      uint32_t& caller = callers.try_emplace(threads_[number].process, number).first->second;
      if (weight(number) > weight(caller)) caller = number;
    }
    // The first release gave a rank to any process of a Slurm job.
    std::set<uint32_t> with_mpi;
    for (const v1::Runtime& runtime : profile_.runtimes()) {
      if (RuntimeOf(RuntimeNamed(runtime.name())).family == RuntimeFamily::kMpi)
        with_mpi.insert(runtime.pid());
    }
    // A rank's wrapper or helper has its environment, and may load MPI without ever calling it.
    std::set<uint32_t> calling;
    for (const auto& [process, number] : callers) {
      if (in_mpi_s[number] > 0) calling.insert(process->rank());
    }
    for (const auto& [process, number] : callers) {
      const bool only_loads = process->launcher() || calling.contains(process->rank());
      if (in_mpi_s[number] > 0 || (with_mpi.contains(process->pid()) && !only_loads))
        ranks_[number];
    }
  }

  // Time in a binding is shared among the routines that its line calls.
  std::map<std::string_view, double> SharesOfRoutines(const MpiSpot& spot) const {
    if (!spot.inside || !spot.routine.empty()) return {{spot.routine, 1}};
    const auto found = routines_.find(spot.line);
    if (found == routines_.end()) return {{"MPI", 1}};
    std::map<std::string_view, double> shares = found->second;
    double all_s = 1e-12;
    for (const auto& [routine, seconds] : shares) all_s += seconds;
    for (auto& [routine, share] : shares) share /= all_s;
    return shares;
  }

  void AddMeeting(const v1::Meeting& meeting) {
    const MpiSpot& spot = spots_.At(meeting.node());
    if (spot.inside && spot.routine.empty()) return;
    const PlaceKey key = KeyOfPlace(spot.routine, spot.line, State::kWork, WaitReason::kNone);
    ranks_[meeting.thread()][key].Add({.polls = meeting.seconds(),
                                       .behind = meeting.behind_s(),
                                       .alone = meeting.alone_s(),
                                       .awaited = meeting.awaited_s()});
    places_[key].paces_s[meeting.pace()] += meeting.seconds();
  }

  void AddTime(const v1::StackTime& time, double seconds) {
    const MpiSpot& spot = spots_.At(time.node());
    const State state = StateOf(time);
    if (!spot.inside && state == State::kWork)
      useful_work_s_[threads_[time.thread()].thread] += seconds;
    const auto rank = ranks_.find(time.thread());
    if (rank == ranks_.end()) return;
    const double work_s = spot.inside && IsWorkInMpi(state, ReasonOf(time)) ? seconds : 0;
    for (const auto& [routine, share] : SharesOfRoutines(spot)) {
      const PlaceKey key = KeyOfPlace(routine, spot.line, state, ReasonOf(time));
      PlaceSums& sums = rank->second[key];
      sums.Add({share * seconds, share * work_s, spot.copies ? share * work_s : 0});
      PlaceFacts& place = places_[key];
      if (key != key.WithoutLine()) place.lines.Add(spot.line, share * seconds);
      place.most_s = std::max(place.most_s, sums.seconds);
    }
    if (spot.inside && state == State::kSpin) spin_s_[time.thread()] += seconds;
  }

  // Returns the place that stands for each one.
  std::map<PlaceKey, PlaceKey> ChoosePlaces(v1::MpiDetail& detail) {
    std::multimap<double, PlaceKey, std::greater<>> by_size;
    for (const auto& [key, place] : places_) by_size.emplace(place.most_s, key);
    std::map<PlaceKey, PlaceKey> kept;
    std::set<PlaceKey> written;
    size_t sites = 0;
    size_t others = 0;
    for (const auto& [seconds, own] : by_size) {
      const bool fits = own.routine.empty() ? ++others <= kMostOtherPlaces : ++sites <= kMostSites;
      const PlaceKey key = kept[own] = fits && seconds > 0 ? own : own.WithoutLine();
      if (!written.insert(key).second) continue;
      PlaceFacts& facts = places_[key];
      facts.index = detail.places_size();
      v1::MpiPlace& place = *detail.add_places();
      place.set_function(std::string(key.routine));
      if (const v1::Frame* line = facts.lines.Heaviest()) *place.mutable_frame() = *line;
      place.set_state(NameOf(key.state));
      place.set_reason(NameOf(key.reason));
      place.mutable_paces_s()->Add(facts.paces_s.begin(), facts.paces_s.end());
    }
    return kept;
  }

  static void WritePlace(uint32_t index, const PlaceSums& sums, v1::RankDetail& rank) {
    if (sums.seconds <= 0) return;
    const double polls_s = std::max(0.0, sums.seconds - sums.work_s);
    const auto share = [&](double part) { return std::clamp(part / sums.polls, 0.0, 1.0); };
    rank.add_places(index);
    rank.add_seconds(static_cast<float>(sums.seconds));
    rank.add_work_s(static_cast<float>(sums.work_s));
    rank.add_copy_s(static_cast<float>(sums.copy_s));
    rank.add_behind_s(static_cast<float>(sums.polls > 0 ? polls_s * share(sums.behind) : 0));
    rank.add_alone_s(static_cast<float>(sums.polls > 0 ? polls_s * share(sums.alone) : polls_s));
    rank.add_awaited_s(static_cast<float>(std::max(0.0, sums.awaited)));
  }

  void Describe(uint32_t number, v1::RankDetail& rank) {
    const auto& [process, caller] = threads_[number];
    rank.set_rank(process->rank());
    rank.set_launched_ranks(LaunchIn(process->settings()).value_or(Launch()).ranks);
    rank.set_host(process->host());
    rank.set_pid(process->pid());
    rank.set_start_s(process->start_s());
    rank.set_end_s(process->end_s());
    rank.set_exited(process->exited());
    rank.set_mpi_from_s(process->mpi_from_s());
    rank.set_spin_s(spin_s_[number]);
    rank.set_samples(caller->samples());
    // A pool that was only loaded shares no work, but OpenMP starts its threads only to use them.
    constexpr double kLeastShare = 0.05;
    std::set<uint32_t> team;
    for (const v1::Runtime& runtime : profile_.runtimes()) {
      if (runtime.pid() == process->pid() &&
          RuntimeOf(RuntimeNamed(runtime.name())).family == RuntimeFamily::kOpenMp)
        team.insert(runtime.tids().begin(), runtime.tids().end());
    }
    std::vector<const v1::Thread*> sharers;
    for (const v1::Thread& thread : process->threads()) {
      const double work_s = useful_work_s_[&thread];
      if (&thread != caller && !team.contains(thread.tid()) &&
          (thread.dormant() || work_s <= kLeastShare * thread.lifetime_s()))
        continue;
      sharers.push_back(&thread);
      rank.set_thread_work_s(rank.thread_work_s() + work_s);
    }
    rank.set_threads(MostAtOnce(sharers));
  }

  void AddTimelines(v1::MpiDetail& detail) {
    std::map<uint32_t, v1::RankDetail*> by_thread;
    auto next = detail.mutable_ranks()->begin();
    for (const auto& [number, places] : ranks_) by_thread[number] = &*next++;
    for (int i = 0; i < profile_.phases_size(); ++i) {
      std::map<uint32_t, std::pair<double, double>> inside_and_all;
      for (const v1::StackTime& time : profile_.stacks().phases(i).sums().stacks().times()) {
        if (!by_thread.contains(time.thread())) continue;
        auto& [inside_s, all_s] = inside_and_all[time.thread()];
        inside_s += spots_.At(time.node()).inside ? time.seconds() : 0;
        all_s += time.seconds();
      }
      for (const auto& [number, sums] : inside_and_all) {
        if (sums.second > 0)
          Paint(profile_.phases(i), sums.first / sums.second, *by_thread[number]);
      }
    }
  }

  static void Paint(const v1::Phase& phase, double share, v1::RankDetail& rank) {
    const double step_s = (rank.end_s() - rank.start_s()) / kStepsOfTimeline;
    if (step_s <= 0) return;
    rank.mutable_timeline()->Resize(kStepsOfTimeline, 0);
    for (int step = 0; step < kStepsOfTimeline; ++step) {
      const double from_s = rank.start_s() + step * step_s;
      const double overlap_s =
          std::min(from_s + step_s, phase.end_s()) - std::max(from_s, phase.start_s());
      (*rank.mutable_timeline())[step] +=
          static_cast<float>(share * std::max(0.0, overlap_s) / step_s);
    }
  }

  const v1::Profile& profile_;
  const std::vector<ThreadOf> threads_;
  MpiSpots spots_;
  std::map<const v1::Frame*, std::map<std::string_view, double>> routines_;  // by their callers
  std::map<uint32_t, std::map<PlaceKey, PlaceSums>> ranks_;                  // by thread
  std::map<PlaceKey, PlaceFacts> places_;
  std::map<uint32_t, double> spin_s_;
  std::map<const v1::Thread*, double> useful_work_s_;
};

}  // namespace

void DescribeRanks(const v1::Profile& profile, v1::MpiDetail& detail) {
  RankReader(profile).Write(detail);
}

void JoinRanks(const std::vector<v1::MpiDetail*>& nodes, v1::MpiDetail& sum) {
  std::map<PlaceKey, uint32_t> known;
  for (v1::MpiDetail* node : nodes) {
    std::vector<uint32_t> indices;
    for (const v1::MpiPlace& place : node->places()) {
      const auto [entry, is_new] = known.try_emplace(
          KeyOfPlace(place.function(), place.has_frame() ? &place.frame() : nullptr, StateOf(place),
                     ReasonOf(place)),
          sum.places_size());
      indices.push_back(entry->second);
      if (is_new) (*sum.add_places() = place).clear_paces_s();
      auto& paces_s = *sum.mutable_places(static_cast<int>(entry->second))->mutable_paces_s();
      paces_s.Resize(std::max(paces_s.size(), place.paces_s_size()), 0);
      for (int i = 0; i < place.paces_s_size(); ++i) paces_s[i] += place.paces_s(i);
    }
    for (v1::RankDetail& rank : *node->mutable_ranks()) {
      for (uint32_t& place : *rank.mutable_places()) place = indices[place];
      *sum.add_ranks() = std::move(rank);
    }
  }
  for (v1::MpiDetail* node : nodes) node->clear_ranks(), node->clear_places();
}

void AddMpi(v1::Profile& profile) {
  if (!profile.has_stacks() || std::ranges::none_of(profile.processes(), &v1::Process::has_rank))
    return profile.clear_mpi();
  v1::MpiDetail& detail = *profile.mutable_mpi()->mutable_detail();
  detail.clear_places();
  detail.clear_ranks();
  DescribeRanks(profile, detail);
  if (detail.ranks().empty()) return profile.clear_mpi();
  Measure(*profile.mutable_mpi());
}

}  // namespace spind
