#include "lib/join/join.h"
#include "lib/profile/verdict.h"

namespace spind {

void AddFindings(Findings& sum, const Findings& more, bool at_the_same_time) {
  for (const v1::Finding& finding : more) {
    const auto same = std::ranges::find(sum, finding.id(), &v1::Finding::id);
    if (same == sum.end()) {
      *sum.Add() = finding;
      continue;
    }
    same->set_cpu_s(same->cpu_s() + finding.cpu_s());
    same->set_recoverable_s(same->recoverable_s() + finding.recoverable_s());
    same->set_wall_s(at_the_same_time ? std::max(same->wall_s(), finding.wall_s())
                                      : same->wall_s() + finding.wall_s());
  }
  std::stable_sort(sum.pointer_begin(), sum.pointer_end(), [](const auto* a, const auto* b) {
    return std::pair(a->id() == kStuck, a->cpu_s() + a->wall_s()) >
           std::pair(b->id() == kStuck, b->cpu_s() + b->wall_s());
  });
}

}  // namespace spind
