#include <set>

#include "lib/diagnose/findings.h"

namespace spind {

void FindOversubscribed(Diagnosis& diagnosis) {
  constexpr double kShareOnRunqueue = 0.1;
  // Leave out pools that are never used. They cost no more than any idle pool.
  const auto in_use = [](const Team* team) {
    return team->IsMpi() ? team->sync_s > 0
                         : team->HasPool() && (team->runtime->dispatches() > 0 ||
                                               !team->runtime->dispatches_known());
  };
  std::vector<const v1::Thread*> mains;
  std::vector<const v1::Thread*> threads;
  uint32_t widest = 1;
  Teams teams;
  for (const v1::Process& process : diagnosis.profile().processes()) {
    const Team* largest = nullptr;
    const Teams& all = diagnosis.TeamsOf(&process);
    for (const Team* team : all) {
      if (in_use(team) && (largest == nullptr || largest->IsMpi() ||
                           team->workers.size() > largest->workers.size()))
        largest = team;
    }
    if (largest == nullptr || largest->main == nullptr) continue;
    threads.push_back(mains.emplace_back(largest->main));
    if (!largest->IsMpi()) {
      threads.insert(threads.end(), largest->workers.begin(), largest->workers.end());
      widest = std::max(widest, largest->runtime->threads());
    }
    teams.insert(teams.end(), all.begin(), all.end());
  }
  double cpu_s = 0;
  double runqueue_s = 0;
  // Count the CPUs of these threads only, since their launcher may be allowed more.
  std::set<std::string_view> masks;
  uint32_t cpus = 0;
  for (const v1::Thread* thread : threads) {
    if (masks.insert(thread->cpus()).second) cpus += thread->cpus_allowed();
    cpu_s += CpuSeconds(thread->time());
    runqueue_s += QueuedSeconds(*thread);
  }
  cpus = std::max(1U, std::min(cpus, diagnosis.profile().cpus_allowed()));
  const uint32_t processes = std::max(1U, MostAtOnce(mains));
  // Fewer threads in each rank would not shorten the ranks' waits for each other.
  if (processes <= cpus || widest > 1)
    std::erase_if(teams, [](const Team* team) { return team->IsMpi(); });
  const double spin_s = SpinOf(teams);
  if (MostAtOnce(threads) <= cpus || runqueue_s < kShareOnRunqueue * cpu_s ||
      !diagnosis.Matters(spin_s, 0))
    return;

  // While threads queue, every CPU is taken, so each second of spin displaces a second of work.
  double delay_s = 0;
  for (const v1::Thread* main : mains)
    delay_s = std::max(delay_s, QueuedSeconds(*main) + main->time().spin_s());
  v1::Finding& finding =
      diagnosis.Add("oversubscribed", "launcher", spin_s, std::min(spin_s / cpus, delay_s));
  finding.set_subject(
      fmt::format("Running {} on {}", Plural(MostAtOnce(threads), "thread"), Plural(cpus, "CPU")));
  std::erase_if(teams,
                [](const Team* team) { return !team->IsMpi() && team->runtime->threads() < 2; });
  finding.set_evidence(fmt::format(
      "{} of {} each in {}. They waited {} for a CPU, while others spun waiting for them.",
      Plural(processes, "process", "processes"), Plural(widest, "thread"), TitlesOf(teams),
      Duration(runqueue_s)));
  LimitThreads(teams, std::max(1U, cpus / processes), finding);
  if (processes > cpus)
    finding.set_change(fmt::format("Start at most {}.", Plural(cpus, "process", "processes")));
  Explain(teams);
}

}  // namespace spind
