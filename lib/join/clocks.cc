#include "lib/join/clocks.h"

#include <fmt/format.h>

#include <cmath>
#include <optional>

#include "lib/profile/words.h"

namespace spind {
namespace {

// Each of these gives the time in a node's window of a moment that all nodes share.
using Landmark = std::optional<double> (*)(const v1::Profile&);

// The ranks of the node's largest launch, if that has ranks on other nodes too.
std::vector<const v1::RankDetail*> SharedRanks(const v1::Profile& profile) {
  std::vector<const v1::RankDetail*> ranks;
  for (const v1::RankDetail& rank : profile.mpi().detail().ranks()) {
    if (!rank.has_remote_peers()) continue;
    if (!ranks.empty() && rank.launched_ranks() > ranks[0]->launched_ranks()) ranks.clear();
    if (ranks.empty() || rank.launched_ranks() == ranks[0]->launched_ranks())
      ranks.push_back(&rank);
  }
  return ranks;
}

// MPI_Init returns once all ranks have called it. A job can launch them many times, so we take the
// first.
std::optional<double> EndOfInit(const v1::Profile& profile) {
  const auto ranks = SharedRanks(profile);
  const auto first = std::ranges::min_element(ranks, {}, &v1::RankDetail::start_s);
  if (first == ranks.end() || (*first)->mpi_from_s() <= 0) return std::nullopt;
  return (*first)->mpi_from_s();
}

std::optional<double> EndOfWindow(const v1::Profile& profile) {
  if (std::ranges::all_of(profile.processes(), &v1::Process::exited)) return std::nullopt;
  return profile.wall_s();
}

// MPI_Finalize also waits for all ranks.
std::optional<double> EndOfRanks(const v1::Profile& profile) {
  const auto ranks = SharedRanks(profile);
  if (ranks.empty() || !std::ranges::all_of(ranks, &v1::RankDetail::exited)) return std::nullopt;
  return std::ranges::max(ranks, {}, &v1::RankDetail::end_s)->end_s();
}

}  // namespace

std::string AlignClocks(std::vector<v1::Profile>& profiles, Alignment alignment) {
  constexpr double kWorthANote = 5;
  // The profiles of one host have one clock.
  if (alignment == Alignment::kAligned ||
      std::ranges::all_of(profiles,
                          [&](const v1::Profile& one) { return one.host() == profiles[0].host(); }))
    return "";
  std::vector<Landmark> landmarks = {EndOfInit, EndOfRanks};
  if (alignment == Alignment::kAskedAtOnce) landmarks.insert(landmarks.begin(), EndOfWindow);
  std::vector<std::pair<double, v1::Profile*>> moments;
  for (const Landmark landmark : landmarks) {
    std::vector<std::pair<double, v1::Profile*>> seen;
    for (v1::Profile& profile : profiles) {
      if (const auto time_s = landmark(profile))
        seen.emplace_back(profile.start_unix_s() + *time_s, &profile);
    }
    if (seen.size() > moments.size()) moments = std::move(seen);
  }
  if (moments.empty()) return "";
  std::ranges::sort(moments);
  const double usual_s = moments[(moments.size() - 1) / 2].first;
  for (const auto& [time_s, profile] : moments)
    profile->set_start_unix_s(profile->start_unix_s() + usual_s - time_s);
  const auto& [worst_s, worst] =
      std::ranges::max(moments, {}, [&](const auto& one) { return std::abs(one.first - usual_s); });
  if (std::abs(worst_s - usual_s) < kWorthANote) return "";
  return fmt::format("The clock of {} seems {} {}. The nodes were lined up without their clocks.",
                     worst->host(), Duration(std::abs(worst_s - usual_s)),
                     worst_s > usual_s ? "ahead" : "behind");
}

}  // namespace spind
