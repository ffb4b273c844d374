#include <fmt/format.h>

#include <cmath>

#include "client/views/table.h"
#include "client/views/workload.h"
#include "lib/profile/sums.h"

namespace spinctl {
namespace {

using spind::v1::Phase;

constexpr size_t kMostStretches = 8;

double LengthOf(const Phase& phase) { return std::max(1e-9, phase.end_s() - phase.start_s()); }

// How much detail is lost if two neighbours become one.
double Unlikeness(const Phase& a, const Phase& b) {
  const auto apart = [&](double of_a, double of_b) {
    const double cores_a = of_a / LengthOf(a);
    const double cores_b = of_b / LengthOf(b);
    return std::abs(cores_a - cores_b) / std::max({1.0, cores_a, cores_b});
  };
  const double difference = apart(a.time().work_s(), b.time().work_s()) +
                            apart(a.time().spin_s(), b.time().spin_s()) +
                            (a.program() == b.program() ? 0 : 0.3);
  return difference * LengthOf(a) * LengthOf(b) / (LengthOf(a) + LengthOf(b));
}

std::vector<Phase> JoinAlike(const Profile& profile) {
  constexpr double kAlike = 0.012;
  std::vector<Phase> stretches(profile.phases().begin(), profile.phases().end());
  while (stretches.size() > 1) {
    std::pair<double, size_t> best(INFINITY, 0);
    for (size_t i = 0; i + 1 < stretches.size(); ++i)
      best = std::min(best, {Unlikeness(stretches[i], stretches[i + 1]), i});
    if (stretches.size() <= kMostStretches && best.first > kAlike * profile.wall_s()) break;
    Phase& first = stretches[best.second];
    const Phase& second = stretches[best.second + 1];
    if (CpuSeconds(second.time()) > CpuSeconds(first.time())) first.set_program(second.program());
    first.set_end_s(second.end_s());
    spind::Add(*first.mutable_time(), second.time());
    stretches.erase(stretches.begin() + static_cast<ptrdiff_t>(best.second) + 1);
  }
  return stretches;
}

}  // namespace

std::string PhaseTable(const Profile& profile, bool all, const Screen& screen) {
  if (profile.phases().empty()) return "";
  Table table("rrrrrlfl", screen);
  table.Add({"FROM", "TO", "WORK", "SPIN", "RUNQ", "", "MOSTLY"});
  for (const Phase& phase :
       all ? std::vector<Phase>(profile.phases().begin(), profile.phases().end())
           : JoinAlike(profile)) {
    const auto cores = [&](double seconds) {
      return fmt::format("{:.2f}", seconds / LengthOf(phase));
    };
    const double working = phase.time().work_s() / LengthOf(phase);
    const char* remark =
        working < 0.5 ? (phase.time().spin_s() > phase.time().work_s() ? "spinning" : "waiting")
        : working < 1.15 && profile.cpus_allowed() > 1 ? "one core only"
                                                       : "";
    table.AddPrintable({Duration(phase.start_s()), Duration(phase.end_s()),
                        cores(phase.time().work_s()), cores(phase.time().spin_s()),
                        cores(phase.time().runqueue_s()),
                        Bar(working, profile.cpus_allowed(), 10, screen),
                        Printable(phase.program(), screen), remark});
  }
  return "Phases, in cores. --from and --to cut any view to one.\n" + table.Render();
}

}  // namespace spinctl
