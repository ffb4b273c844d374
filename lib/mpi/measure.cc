#include <fmt/format.h>

#include "lib/mpi/mpi.h"
#include "lib/mpi/world.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

constexpr int kMostListedSites = 100;

// Adds up one site or routine, from the ranks that were ever in it. They must come in order.
class Spread {
 public:
  void Add(size_t index, const MpiTime& time) {
    if (seen_ > 0 && index != last_) Close();
    if (seen_ == 0 || index != last_) {
      if (index == first_unseen_) ++first_unseen_;
      ++seen_;
    }
    last_ = index;
    own_s_ += time.seconds;
    sum_.Add(time);
  }

  void Write(const World& world, v1::MpiSite& site) {
    Close();
    if (seen_ < world.ranks().size()) least_ = {0, first_unseen_};
    site.set_seconds(sum_.seconds);
    site.set_mean_s(sum_.seconds / static_cast<double>(world.ranks().size()));
    site.set_least_s(least_.first);
    site.set_least_rank(world.ranks()[least_.second].detail->rank());
    site.set_greatest_s(greatest_.first);
    site.set_greatest_rank(world.ranks()[greatest_.second].detail->rank());
    site.set_late_s(sum_.late_s);
    site.set_moving_s(sum_.moving_s());
    site.set_unsplit_s(std::max(0.0, sum_.unsplit_s));
  }

  bool empty() const { return seen_ == 0; }

 private:
  void Close() {
    if (seen_ == 1 || own_s_ < least_.first) least_ = {own_s_, last_};
    if (seen_ == 1 || own_s_ > greatest_.first) greatest_ = {own_s_, last_};
    own_s_ = 0;
  }

  MpiTime sum_;
  size_t seen_ = 0;
  size_t last_ = 0;
  size_t first_unseen_ = 0;
  double own_s_ = 0;
  std::pair<double, size_t> least_;
  std::pair<double, size_t> greatest_;
};

void AddSites(const World& world, v1::Mpi& mpi) {
  std::vector<Spread> sites(world.places());
  std::map<std::string, Spread> routines;
  for (const v1::MpiCount& count : mpi.detail().counts()) routines[count.function()];
  Spread all;
  for (size_t i = 0; i < world.ranks().size(); ++i) {
    all.Add(i, world.ranks()[i].mpi);
    for (const RankTimes::AtPlace& at : world.ranks()[i].places) {
      const std::string& routine = world.place(at.place).function();
      if (routine.empty()) continue;
      sites[at.place].Add(i, at.time);
      routines[routine].Add(i, at.time);
    }
  }
  all.Write(world, *mpi.mutable_all());
  for (uint32_t i = 0; i < sites.size(); ++i) {
    if (sites[i].empty()) continue;
    v1::MpiSite& site = *mpi.add_sites();
    site.set_function(world.place(i).function());
    if (world.place(i).has_frame()) *site.mutable_caller() = world.place(i).frame();
    sites[i].Write(world, site);
  }
  for (auto& [name, spread] : routines) {
    v1::MpiSite& routine = *mpi.add_routines();
    routine.set_function(name);
    spread.Write(world, routine);
    if (const v1::MpiCount* count = world.CountOf(name)) *routine.mutable_calls() = CallsOf(*count);
  }
  KeepLargest(*mpi.mutable_sites(), kMostListedSites);
  KeepLargest(*mpi.mutable_routines(), mpi.routines_size());
}

void AddEfficiencies(const World& world, v1::Mpi& mpi) {
  const auto ratio = [](double part, double whole) {
    return whole > 0 ? std::min(1.0, part / whole) : 1;
  };
  mpi.set_run_s(world.run_s());
  mpi.set_parallel_efficiency(ratio(world.mean_useful_s(), world.run_s()));
  mpi.set_load_balance(ratio(world.mean_useful_s(), world.most_useful_s()));
  mpi.set_communication_efficiency(ratio(world.most_useful_s(), world.run_s()));
  mpi.set_serialisation_efficiency(ratio(world.most_useful_s(), world.ideal_s()));
  mpi.set_transfer_efficiency(ratio(world.ideal_s(), world.run_s()));
  double threads = 0;
  double offered_s = 0;
  double worked_s = 0;
  for (const RankTimes& rank : world.ranks()) {
    threads += std::max(1U, rank.detail->threads());
    offered_s += std::max(1U, rank.detail->threads()) * rank.useful_s;
    worked_s += rank.thread_work_s;
  }
  mpi.set_threads_per_rank(threads / mpi.ranks());
  if (threads > mpi.ranks()) mpi.set_thread_efficiency(ratio(worked_s, offered_s));
}

// A job can claim any number of ranks, so we list the gaps and not their members.
std::string MissingRanks(const World& world) {
  constexpr size_t kMostGaps = 8;
  std::vector<std::string> gaps;
  uint64_t next = 0;
  const auto reach = [&](uint64_t rank) {
    if (rank > next && gaps.size() <= kMostGaps)
      gaps.push_back(gaps.size() == kMostGaps ? "and more"
                     : rank == next + 1       ? std::to_string(next)
                                              : fmt::format("{}-{}", next, rank - 1));
    next = rank + 1;
  };
  for (const RankTimes& rank : world.ranks()) reach(rank.detail->rank());
  reach(world.launched());
  return fmt::format("{}", fmt::join(gaps, ", "));
}

}  // namespace

bool HasAllRanks(const v1::Profile& profile) {
  const auto answered = [](const v1::Node& node) { return node.error().empty() || node.absent(); };
  return profile.mpi().missing_ranks().empty() &&
         (profile.mpi().launched_ranks() > 0 ||
          (!profile.nodes().empty() && std::ranges::all_of(profile.nodes(), answered)));
}

void Measure(v1::Mpi& mpi) {
  v1::MpiDetail detail = std::move(*mpi.mutable_detail());
  mpi.Clear();
  *mpi.mutable_detail() = std::move(detail);
  const World world(mpi.detail());
  if (world.ranks().empty()) return;
  mpi.set_ranks(world.ranks().size());
  mpi.set_launched_ranks(world.launched());
  mpi.set_mixed(world.mixed());
  mpi.set_missing_ranks(MissingRanks(world));
  AddEfficiencies(world, mpi);
  AddSites(world, mpi);
  AddGroups(world, mpi);
  for (const RankTimes& times : world.ranks()) {
    v1::Rank& rank = *mpi.add_by_rank();
    rank.set_rank(times.detail->rank());
    rank.set_host(times.detail->host());
    rank.set_pid(times.detail->pid());
    rank.set_useful_s(times.useful_s);
    rank.set_mpi_s(times.mpi.seconds);
    rank.set_late_s(times.mpi.late_s);
  }
}

}  // namespace spind
