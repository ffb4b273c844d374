#include "lib/diagnose/late_ranks.h"

#include <set>

#include "lib/catalog/mpi.h"
#include "lib/diagnose/findings.h"

namespace spind {
namespace {

using RankList = std::vector<const RankTimes*>;

// The mean seconds at one place outside MPI, of the late ranks and of the others.
struct Excess {
  double more_s() const { return late_s - others_s; }

  const v1::MpiPlace* place = nullptr;
  double late_s = 0;
  double others_s = 0;
};

enum class Cause { kWork, kSleep, kIo, kCpu };

Cause CauseOf(const v1::MpiPlace& place) {
  const WaitReason reason = ReasonOf(place);
  if (StateOf(place) == State::kRunqueue) return Cause::kCpu;
  if (reason == WaitReason::kIo || reason == WaitReason::kPageFault) return Cause::kIo;
  // A rank that waits for a lock waits for its own threads, which work.
  return StateOf(place) == State::kWork || reason == WaitReason::kLock ? Cause::kWork
                                                                       : Cause::kSleep;
}

// Largest first.
std::vector<Excess> Compare(const World& world, const RankList& late, const RankList& others) {
  std::vector<Excess> excesses(world.places());
  for (const auto& [ranks, seconds] :
       {std::pair(&late, &Excess::late_s), {&others, &Excess::others_s}}) {
    for (const RankTimes* rank : *ranks) {
      for (const RankTimes::AtPlace& at : rank->places) {
        if (!world.place(at.place).function().empty()) continue;
        excesses[at.place].place = &world.place(at.place);
        excesses[at.place].*seconds += at.time.seconds / static_cast<double>(ranks->size());
      }
    }
  }
  std::erase_if(excesses, [](const Excess& one) { return one.place == nullptr; });
  std::ranges::stable_sort(excesses, std::greater(), &Excess::more_s);
  return excesses;
}

std::set<std::string_view> HostsOf(const RankList& ranks) {
  std::set<std::string_view> hosts;
  for (const RankTimes* rank : ranks) hosts.insert(rank->detail->host());
  return hosts;
}

std::string NamesOf(const std::set<std::string_view>& hosts) {
  return fmt::format("{}{}", *hosts.begin(),
                     hosts.size() > 1 ? " and " + Plural(hosts.size() - 1, "more node") : "");
}

// More work seldom falls on all the ranks of a node, on no others, and on each function alike.
bool LooksLikeSlowNodes(const RankList& late, const RankList& others,
                        const std::vector<Excess>& excesses) {
  constexpr double kLarge = 0.1;
  constexpr double kAlike = 1.25;
  const std::set<std::string_view> hosts = HostsOf(late);
  if (late.size() < 2 * hosts.size() || std::ranges::any_of(others, [&](const RankTimes* rank) {
        return hosts.contains(rank->detail->host());
      }))
    return false;
  std::vector<double> ratios;
  for (const Excess& one : excesses) {
    if (one.late_s >= kLarge * late[0]->useful_s) ratios.push_back(one.others_s / one.late_s);
  }
  return ratios.size() > 1 && std::ranges::max(ratios) < kAlike * std::ranges::min(ratios);
}

std::string DescribeBalance(const World& world) {
  return fmt::format("Load balance is {:.2f}.", world.mean_useful_s() / world.most_useful_s());
}

}  // namespace

std::string LargestSite(const World& world, double MpiTime::*kind, v1::Finding& finding,
                        std::string* routine) {
  std::vector<double> seconds(world.places());
  for (const RankTimes& rank : world.ranks()) {
    for (const RankTimes::AtPlace& at : rank.places) {
      if (!IsMpiInit(world.place(at.place).function())) seconds[at.place] += at.time.*kind;
    }
  }
  const v1::MpiPlace& site = world.place(std::ranges::max_element(seconds) - seconds.begin());
  if (routine != nullptr) *routine = site.function();
  if (!site.has_frame()) return site.function();
  if (!finding.has_frame()) *finding.mutable_frame() = site.frame();
  return fmt::format("{} at {}", site.function(), Label(site.frame()));
}

v1::Finding DescribeLateRanks(const World& world) {
  RankList late;
  RankList others;
  std::vector<uint32_t> numbers;
  for (const RankTimes& rank : world.ranks()) {
    const bool is_late = 2 * rank.useful_s > world.mean_useful_s() + world.most_useful_s();
    (is_late ? late : others).push_back(&rank);
    if (is_late) numbers.push_back(rank.detail->rank());
  }
  std::vector<Excess> excesses = Compare(world, late, others);
  const bool slow_nodes = LooksLikeSlowNodes(late, others, excesses);
  std::map<Cause, double> causes;
  for (const Excess& one : excesses) causes[CauseOf(*one.place)] += one.more_s();
  const auto [cause, more_s] =
      *std::ranges::max_element(causes, {}, [](auto& one) { return one.second; });
  std::erase_if(excesses, [&, cause = cause](auto& one) { return CauseOf(*one.place) != cause; });

  v1::Finding finding;
  finding.set_owner("caller");
  finding.set_subject("Imbalance between MPI ranks");
  const bool one = late.size() == 1;
  const char* them = one ? "that rank" : "those ranks";
  const auto hosts = HostsOf(late);
  const Excess& first = excesses[0];
  if (first.place->has_frame()) *finding.mutable_frame() = first.place->frame();
  const auto compared = [](const Excess& excess, const char* verb) {
    return fmt::format(
        "{} {}{}, against {}", Duration(excess.late_s), verb,
        excess.place->has_frame()
            ? "in " + Label(excess.place->frame(), true, CauseOf(*excess.place) != Cause::kWork)
        : *verb == '\0' ? "in many small functions"
                        : "in all",
        Duration(excess.others_s));
  };
  std::string why = compared(first, "");
  if (excesses.size() > 1 && excesses[1].more_s() > more_s / 5)
    why += "; and " + compared(excesses[1], "");
  // CPUs of one kind can differ in speed by this much, when they are hot or share a core.
  constexpr double kSlowestCpu = 2;
  finding.set_change(
      fmt::format("Move some of that work from {} to the others.{}", them,
                  first.late_s < kSlowestCpu * first.others_s
                      ? " If all have as much already, look for a slow or shared CPU."
                      : ""));
  if (cause == Cause::kSleep) {
    finding.set_subject("Polling for a rank that sleeps");
    why = compared(first, "asleep ");
    finding.set_change(
        "There is no work to move. Let the others sleep too, as with MPI_Iprobe or MPI_Test and a "
        "short sleep.");
  } else if (cause == Cause::kIo) {
    finding.set_subject("Waiting for a rank's I/O");
    why = compared(first, "waiting for I/O ");
    finding.set_change("Do less of that I/O, overlap it with work, or share it among the ranks.");
  } else if (cause == Cause::kCpu) {
    finding.set_subject("Waiting for a rank that is short of a CPU");
    finding.set_owner("launcher");
    why = compared(first, "waiting for a CPU ");
    finding.set_change(fmt::format(
        "Give {} a CPU that nothing else uses. Check the binding, and what else runs there.",
        one ? them : "each of those ranks"));
  } else if (slow_nodes) {
    finding.set_subject("Waiting for a node that seems slower");
    finding.set_owner("launcher");
    finding.set_change(fmt::format(
        "All of that node's ranks take longer, in each function alike. Run the job without {}. If "
        "the same ranks are still late, they have more work.",
        NamesOf(hosts)));
  }
  const bool elsewhere = HostsOf(others) != hosts;
  finding.set_evidence(
      fmt::format("{} {}{} {} late: {} {} for the others, who wait in {}. {}",
                  one ? "Rank" : "Ranks", Ranges(numbers), elsewhere ? " on " + NamesOf(hosts) : "",
                  one ? "is" : "are", one ? "it spends" : "each spends", why,
                  LargestSite(world, &MpiTime::late_s, finding), DescribeBalance(world)));
  finding.set_wall_s(cause == Cause::kSleep ? 0 : world.ideal_s() - world.mean_useful_s());
  return finding;
}

v1::Finding DescribeTurns(const World& world) {
  Tally awaited;
  Tally useful;
  std::vector<uint32_t> numbers;
  for (const RankTimes& rank : world.ranks()) {
    numbers.push_back(rank.detail->rank());
    for (const RankTimes::AtPlace& at : rank.places) {
      const v1::MpiPlace& place = world.place(at.place);
      if (!place.function().empty()) continue;
      awaited.Add(place.has_frame() ? &place.frame() : nullptr, at.awaited_s);
      useful.Add(place.has_frame() ? &place.frame() : nullptr, at.time.seconds);
    }
  }
  // Only a rank's own node knows what it ran while a peer polled.
  const bool seen = awaited.seconds() > 0;
  const v1::Frame* line = (seen ? awaited : useful).Heaviest();
  v1::Finding finding;
  finding.set_owner("caller");
  finding.set_subject("Imbalance between MPI ranks");
  if (line != nullptr) *finding.mutable_frame() = *line;
  finding.set_evidence(fmt::format(
      "Ranks {} are late in turn: their totals are {}, but at each step some wait for others in "
      "{}.{}",
      Ranges(numbers), world.mean_useful_s() > 0.85 * world.most_useful_s() ? "alike" : "closer",
      LargestSite(world, &MpiTime::late_s, finding),
      line == nullptr ? ""
                      : fmt::format(" {} mostly in {}.",
                                    seen ? "The late rank is then" : "Their useful time is",
                                    Label(*line, true, false))));
  finding.set_wall_s(world.ideal_s() - world.mean_useful_s());
  finding.set_change("Even out the work of each step, or make the ranks meet less often.");
  return finding;
}

}  // namespace spind
