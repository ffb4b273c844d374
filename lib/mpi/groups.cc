#include <array>
#include <cmath>

#include "lib/catalog/mpi.h"
#include "lib/mpi/world.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

constexpr size_t kMostGroups = 6;

// A rank's shares of the run: at each of the largest places outside MPI, at all the others, and in
// MPI or gone.
constexpr size_t kLargest = 10;
using Habits = std::array<double, kLargest + 2>;

// The share of its time that one rank would have to spend differently, to be like the other.
double Distance(const Habits& a, const Habits& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::abs(a[i] - b[i]);
  return sum / 2;
}

std::vector<Habits> HabitsOf(const World& world) {
  std::vector<std::pair<double, uint32_t>> largest(world.places());
  for (const RankTimes& rank : world.ranks()) {
    for (const RankTimes::AtPlace& at : rank.places) {
      if (world.place(at.place).function().empty())
        largest[at.place] = std::max(largest[at.place], {at.time.seconds, at.place});
    }
  }
  std::ranges::sort(largest, std::greater());
  std::vector<size_t> columns(world.places(), kLargest);
  for (size_t i = 0; i < std::min(kLargest, largest.size()) && largest[i].first > 0; ++i)
    columns[largest[i].second] = i;
  const double run_s = std::max(world.run_s(), 1e-9);
  std::vector<Habits> all;
  all.reserve(world.ranks().size());
  for (const RankTimes& rank : world.ranks()) {
    Habits& habits = all.emplace_back();
    for (const RankTimes::AtPlace& at : rank.places) {
      if (world.place(at.place).function().empty())
        habits[columns[at.place]] += at.time.seconds / run_s;
    }
    habits.back() = 1 - rank.useful_s / run_s;
  }
  return all;
}

// Each rank joins the nearest centre, and the rank that is then furthest away starts a new group.
// That finds one odd rank among thousands.
std::vector<size_t> Cluster(const std::vector<Habits>& habits, double tolerance) {
  std::vector<size_t> groups(habits.size());
  for (size_t count = 1;; ++count) {
    std::vector<Habits> centres(count);
    std::vector<double> sizes(count);
    for (const size_t group : groups) ++sizes[group];
    for (size_t i = 0; i < habits.size(); ++i) {
      for (size_t j = 0; j < habits[i].size(); ++j)
        centres[groups[i]][j] += habits[i][j] / sizes[groups[i]];
    }
    std::pair<double, size_t> furthest;
    for (size_t i = 0; i < habits.size(); ++i) {
      // A rank has pulled its group's centre towards itself.
      const double size = sizes[groups[i]];
      furthest = std::max(
          furthest, {Distance(habits[i], centres[groups[i]]) * size / std::max(1.0, size - 1), i});
    }
    if (furthest.first <= tolerance || count == kMostGroups) return groups;
    for (size_t i = 0; i < habits.size(); ++i) {
      if (Distance(habits[i], habits[furthest.second]) < Distance(habits[i], centres[groups[i]]))
        groups[i] = count;
    }
  }
}

void Describe(const World& world, const std::vector<const RankTimes*>& members,
              v1::RankGroup& group) {
  std::vector<uint32_t> numbers;
  Tally lines;
  std::map<std::string_view, double> routines;
  const auto count = static_cast<double>(members.size());
  for (const RankTimes* rank : members) {
    numbers.push_back(rank->detail->rank());
    group.set_useful_s(group.useful_s() + rank->useful_s / count);
    group.set_mpi_s(group.mpi_s() + rank->mpi.seconds / count);
    for (const RankTimes::AtPlace& at : rank->places) {
      const v1::MpiPlace& place = world.place(at.place);
      if (place.function().empty()) {
        lines.Add(place.has_frame() ? &place.frame() : nullptr, at.time.seconds);
      } else if (!IsMpiInit(place.function()) && !IsMpiFinalize(place.function())) {
        routines[place.function()] += at.time.seconds;
      }
    }
  }
  constexpr size_t kMostPieces = 16;
  group.set_ranks(Ranges(numbers, kMostPieces));
  group.set_count(members.size());
  if (const v1::Frame* line = lines.Heaviest()) *group.mutable_frame() = *line;
  const auto most =
      std::ranges::max_element(routines, {}, [](const auto& one) { return one.second; });
  if (most != routines.end()) group.set_function(std::string(most->first));
}

}  // namespace

void AddGroups(const World& world, v1::Mpi& mpi) {
  double samples = 0;
  for (const RankTimes& rank : world.ranks())
    samples += static_cast<double>(rank.detail->samples()) / mpi.ranks();
  // Ranks differ by chance, the more so the fewer samples each has.
  const std::vector<size_t> groups = Cluster(HabitsOf(world), 0.1 + 2 / std::sqrt(1 + samples));
  std::map<size_t, std::vector<const RankTimes*>> members;
  for (size_t i = 0; i < groups.size(); ++i) members[groups[i]].push_back(&world.ranks()[i]);
  for (const auto& [group, ranks] : members) Describe(world, ranks, *mpi.add_groups());
  std::stable_sort(mpi.mutable_groups()->pointer_begin(), mpi.mutable_groups()->pointer_end(),
                   [](const auto* a, const auto* b) { return a->useful_s() > b->useful_s(); });
}

}  // namespace spind
