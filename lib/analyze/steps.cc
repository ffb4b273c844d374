#include "lib/analyze/analyze.h"
#include "lib/profile/sums.h"

namespace spind {

void AddSteps(v1::Profile& profile) {
  profile.clear_steps();
  if (!profile.has_job()) return;
  std::map<std::string_view, std::pair<v1::JobStep*, double>> steps;
  for (const v1::Process& process : profile.processes()) {
    if (process.step().empty()) continue;
    auto& [step, most_s] = steps[process.step()];
    if (step == nullptr) {
      (step = profile.add_steps())->set_step(process.step());
      step->set_start_s(process.start_s());
    }
    step->set_start_s(std::min(step->start_s(), process.start_s()));
    step->set_end_s(std::max(step->end_s(), process.end_s()));
    step->set_processes(step->processes() + (process.pid() == 0 ? process.folded() : 1));
    Add(*step->mutable_time(), process.time());
    if (CpuSeconds(process.time()) < most_s) continue;
    most_s = CpuSeconds(process.time());
    step->set_command(process.command().empty() ? process.comm() : process.command());
  }
  std::stable_sort(profile.mutable_steps()->pointer_begin(), profile.mutable_steps()->pointer_end(),
                   [](const auto* a, const auto* b) { return a->start_s() < b->start_s(); });
}

}  // namespace spind
