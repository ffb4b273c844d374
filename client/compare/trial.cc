#include "client/compare/trial.h"

#include <array>
#include <cmath>
#include <numeric>

namespace spinctl {
namespace {

// A gain under kLeastGain is not worth a setting. No saving of CPU time is worth a delay over
// kMostDelay.
constexpr double kLeastGain = 0.02;
constexpr double kMostDelay = 0.05;

// Student's t at 97.5%.
double CriticalValue(size_t degrees) {
  constexpr std::array kFirst = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262};
  return degrees <= kFirst.size() ? kFirst[degrees - 1] : 1.96 + 2.7 / static_cast<double>(degrees);
}

}  // namespace

Cost MeanOf(const std::vector<Cost>& runs) {
  Cost mean;
  for (const Cost& run : runs) {
    mean.wall_s += run.wall_s / static_cast<double>(runs.size());
    mean.cpu_s += run.cpu_s / static_cast<double>(runs.size());
  }
  return mean;
}

spind::v1::Estimate EstimateMean(const std::vector<double>& differences) {
  const auto count = static_cast<double>(differences.size());
  const double mean = std::accumulate(differences.begin(), differences.end(), 0.0) / count;
  double squares = 0;
  for (const double one : differences) squares += (one - mean) * (one - mean);
  const double margin =
      CriticalValue(differences.size() - 1) * std::sqrt(squares / (count - 1) / count);
  spind::v1::Estimate estimate;
  estimate.set_mean_s(mean);
  estimate.set_low_s(mean - margin);
  estimate.set_high_s(mean + margin);
  return estimate;
}

void Judge(const std::vector<Cost>& without, const std::vector<Cost>& with,
           spind::v1::Trial& trial) {
  std::vector<double> walls;
  std::vector<double> cpus;
  for (size_t i = 0; i < with.size(); ++i) {
    walls.push_back(with[i].wall_s - without[i].wall_s);
    cpus.push_back(with[i].cpu_s - without[i].cpu_s);
  }
  const auto& wall = *trial.mutable_wall_change() = EstimateMean(walls);
  const auto& cpu = *trial.mutable_cpu_change() = EstimateMean(cpus);
  trial.set_runs(with.size());
  const Cost base = MeanOf(without);
  const auto gains = [](const spind::v1::Estimate& change, double base_s) {
    return change.high_s() < 0 && -change.mean_s() >= kLeastGain * base_s;
  };
  const bool slower = wall.low_s() > 0 && wall.mean_s() > kMostDelay * base.wall_s;
  trial.set_accepted(wall.mean_s() <= kMostDelay * base.wall_s &&
                     (gains(wall, base.wall_s) || gains(cpu, base.cpu_s)));
  trial.set_verdict(slower ? "slower" : trial.accepted() ? "helps" : "no clear gain");
}

bool IsPromising(const Cost& without, const Cost& with) {
  return with.wall_s <= (1 + kMostDelay) * without.wall_s &&
         (with.wall_s <= (1 - kLeastGain) * without.wall_s ||
          with.cpu_s <= (1 - kLeastGain) * without.cpu_s);
}

}  // namespace spinctl
