#include "client/export/ranks.h"

#include <fmt/format.h>

#include <cmath>

#include "client/export/formats.h"

namespace spinctl {

nlohmann::json PictureOfRanks(const spind::v1::Profile& profile) {
  constexpr size_t kMostRanksDrawn = 256;
  constexpr int kSteps = 128;
  std::map<uint32_t, std::vector<const spind::v1::RankDetail*>> ranks;
  for (const spind::v1::RankDetail& rank : profile.mpi().detail().ranks()) {
    if (!rank.timeline().empty() && rank.launched_ranks() == profile.mpi().launched_ranks())
      ranks[rank.rank()].push_back(&rank);
  }
  nlohmann::json rows = nlohmann::json::array();
  const size_t each = (ranks.size() + kMostRanksDrawn - 1) / kMostRanksDrawn;
  for (auto next = ranks.begin(); next != ranks.end();) {
    const spind::v1::RankDetail& first = *next->second[0];
    std::vector<const spind::v1::RankDetail*> lives;
    for (size_t i = 0; i < each && next != ranks.end(); ++i, ++next)
      lives.insert(lives.end(), next->second.begin(), next->second.end());
    std::vector<int64_t> percents;
    for (int step = 0; step < kSteps; ++step) {
      const double time_s = (step + 0.5) * profile.wall_s() / kSteps;
      double sum = 0;
      int alive = 0;
      for (const spind::v1::RankDetail* life : lives) {
        if (time_s < life->start_s() || time_s >= life->end_s()) continue;
        const double through = (time_s - life->start_s()) / (life->end_s() - life->start_s());
        sum += life->timeline(
            std::min(life->timeline_size() - 1, static_cast<int>(through * life->timeline_size())));
        ++alive;
      }
      percents.push_back(alive == 0 ? -1 : std::lround(100 * std::min(1.0, sum / alive)));
    }
    const uint32_t last = lives.back()->rank();
    rows.push_back({{"name", last == first.rank() ? fmt::format("rank {}", last)
                                                  : fmt::format("ranks {}-{}", first.rank(), last)},
                    {"host", Harmless(first.host())},
                    {"percents", percents}});
  }
  return {{"wall", profile.wall_s()}, {"rows", rows}};
}

}  // namespace spinctl
