#include <set>

#include "absl/strings/match.h"
#include "lib/diagnose/findings.h"

namespace spind {
namespace {

// The busy threads that share one set of CPUs.
struct Crowd {
  std::vector<const v1::Thread*> threads;
  std::map<const v1::Process*, std::vector<const v1::Thread*>> by_process;
  double cpu_s = 0;
  double queued_s = 0;
  double most_work_s = 0;
  double most_delay_s = 0;
};

std::map<std::string, Crowd> FindCrowds(const Diagnosis& diagnosis) {
  constexpr double kBusy = 0.2;
  std::map<std::string, Crowd> crowds;
  for (const auto& [process, thread] : diagnosis.threads()) {
    if (thread == nullptr || thread->cpus_allowed() >= diagnosis.profile().machine().cpus())
      continue;
    const v1::Ledger& time = thread->time();
    if (CpuSeconds(time) + time.runqueue_s() < kBusy * thread->lifetime_s()) continue;
    Crowd& crowd = crowds[thread->cpus()];
    crowd.threads.push_back(thread);
    crowd.by_process[process].push_back(thread);
    crowd.cpu_s += CpuSeconds(time);
    crowd.queued_s += QueuedSeconds(*thread);
    crowd.most_work_s = std::max(crowd.most_work_s, time.work_s());
    crowd.most_delay_s = std::max(crowd.most_delay_s, QueuedSeconds(*thread) + time.spin_s());
  }
  return crowds;
}

// Whether one process has more busy threads than CPUs, or there are more busy processes than CPUs.
// Pools that exceed the CPUs only together count as oversubscribed instead.
bool IsConfined(const Crowd& crowd, uint32_t cpus) {
  std::vector<const v1::Thread*> one_of_each;
  for (const auto& [process, threads] : crowd.by_process) {
    if (MostAtOnce(threads) > cpus) return true;
    one_of_each.push_back(threads.front());
  }
  return MostAtOnce(one_of_each) > cpus;
}

// The idle spin that comes from sharing a CPU: a worker that spins keeps the main thread from
// giving it more work. With CPUs of their own, workers would wait only while the main thread is
// busy alone.
double ProlongedIdleSpin(const Team& team) {
  if (team.main == nullptr) return 0;
  const v1::Ledger& time = team.main->time();
  const double alone_s = std::max(0.0, time.work_s() - team.WorkerWork()) + time.blocked_s() -
                         team.main->blocked().lock_s();
  const double unavoidable_s = alone_s * static_cast<double>(team.workers.size());
  return std::clamp(team.idle_s - unavoidable_s, 0.0, std::max(0.0, QueuedSeconds(*team.main)));
}

// Adds advice on how to unbind the threads. Returns what bound them, if that is known.
std::string_view Unbind(const v1::Process& process, const Teams& teams, uint32_t threads,
                        v1::Finding& finding) {
  auto& env = *finding.mutable_env();
  const auto& settings = process.settings();
  const auto is_set = [&](const char* name) {
    const auto found = settings.find(name);
    return found != settings.end() && found->second != "none" &&
           !absl::EqualsIgnoreCase(found->second, "false");
  };
  const bool openmp =
      std::any_of(teams.begin(), teams.end(), [](const Team* t) { return t->IsOpenMp(); });
  const bool llvm =
      std::ranges::any_of(teams, [](const Team* t) { return Obeys(t->known(), "KMP_AFFINITY"); });
  const bool unbound = settings.contains("OMP_PROC_BIND") && !is_set("OMP_PROC_BIND");
  std::string_view binder;
  for (const char* name : {"GOMP_CPU_AFFINITY", "OMP_PLACES", "OMP_PROC_BIND", "KMP_AFFINITY"}) {
    // For LLVM's and Intel's runtimes, these two outrank OMP_PROC_BIND. KMP_AFFINITY outranks all.
    const bool outranks = llvm && !std::string_view(name).starts_with("OMP_");
    if (!openmp || (unbound && !outranks) || !is_set(name)) continue;
    env["OMP_PROC_BIND"] = "false";
    if (outranks) env["KMP_AFFINITY"] = "none";
    binder = name;
  }
  if (settings.contains("MV2_COMM_WORLD_RANK") || std::ranges::any_of(teams, [](const Team* team) {
        return team->IsMpi() && team->runtime->library().find("mvapich") != std::string::npos;
      })) {
    const auto found = settings.find("MV2_ENABLE_AFFINITY");
    if (found == settings.end() || found->second != "0") {
      env["MV2_ENABLE_AFFINITY"] = "0";
      return "MVAPICH2";
    }
  }
  if (settings.contains("OMPI_COMM_WORLD_RANK")) {
    env["OMPI_MCA_hwloc_base_binding_policy"] = env["PRTE_MCA_hwloc_default_binding_policy"] =
        "none";
    finding.set_change(fmt::format("Or mpirun --map-by slot:PE={}", threads));
    return "mpirun";
  }
  finding.set_change(
      fmt::format("{1} it {0} CPUs, as with `taskset -c` or `srun --cpus-per-task={0}`.", threads,
                  binder.empty() ? "Allow" : "The launcher must also allow"));
  return binder;
}

}  // namespace

void FindAffinity(Diagnosis& diagnosis) {
  const auto crowds = FindCrowds(diagnosis);
  // If the whole machine is busy, allowing other CPUs would not help.
  uint32_t taken = 0;
  uint32_t busy = 0;
  for (const auto& [list, crowd] : crowds)
    taken += crowd.threads.front()->cpus_allowed(), busy += MostAtOnce(crowd.threads);
  if (std::min(taken + 1, busy) > diagnosis.profile().machine().cpus()) return;
  const Crowd* worst = nullptr;
  Teams teams;
  std::set<const v1::Process*> seen;
  double cpu_s = 0;
  double wall_s = 0;
  for (const auto& [list, crowd] : crowds) {
    const uint32_t cpus = crowd.threads.front()->cpus_allowed();
    if (cpus == 0 || !IsConfined(crowd, cpus) || !diagnosis.Matters(0, crowd.queued_s)) continue;
    // Even with every CPU of the machine, the job would need this long for its work.
    const double spread_s = std::max(crowd.most_work_s, diagnosis.profile().time().work_s() /
                                                            diagnosis.profile().machine().cpus());
    const double lost_s = std::min(crowd.cpu_s / cpus - spread_s, crowd.most_delay_s);
    if (worst == nullptr || lost_s > wall_s) worst = &crowd, wall_s = lost_s;
    for (const auto& [process, threads] : crowd.by_process) {
      if (!seen.insert(process).second) continue;
      for (Team* team : diagnosis.TeamsOf(process))
        cpu_s += teams.emplace_back(team)->sync_s + ProlongedIdleSpin(*team);
    }
  }
  if (worst == nullptr || !diagnosis.Matters(cpu_s, wall_s)) return;
  const v1::Thread& one = *worst->threads.front();
  const uint32_t threads = MostAtOnce(worst->threads);
  v1::Finding& finding = diagnosis.Add("affinity", "launcher", cpu_s, wall_s);
  finding.set_subject(
      fmt::format("Confining {} busy threads to {}", threads, Plural(one.cpus_allowed(), "CPU")));
  const std::string_view binder =
      Unbind(*worst->by_process.begin()->first, teams,
             std::min(threads, diagnosis.profile().machine().cpus()), finding);
  finding.set_evidence(fmt::format(
      "They may run only on CPU {} of this machine's {}{}, and waited {} for it.", one.cpus(),
      diagnosis.profile().machine().cpus(),
      binder.empty() ? "" : fmt::format(", probably by {}", binder), Duration(worst->queued_s)));
  // Threads that take turns on a CPU would also look like an uneven team.
  Legs legs = diagnosis.OpenLegs();
  std::erase_if(legs, [&](const Leg* leg) { return !seen.contains(leg->whose.process); });
  Explain(legs);
  for (Team* team : teams) {
    team->idle_s -= ProlongedIdleSpin(*team);
    team->sync_s = 0;
  }
}

}  // namespace spind
