#include "lib/profile/roles.h"

#include <fmt/format.h>

#include <map>

#include "lib/profile/sums.h"

namespace spind {
namespace {

double LifeOf(const v1::Process& process) { return process.end_s() - process.start_s(); }

struct Offspring {
  double cpu_s = 0;            // of all descendants
  double launched_life_s = 0;  // of the children that run another program, or launch one
  int children = 0;            // those that have not been added up yet
};

bool IsLauncher(const v1::Process& process, const Offspring& offspring) {
  constexpr double kShareOfDescendants = 0.25;
  constexpr double kShareOfLife = 0.02;
  // srun's programs are children of Slurm's daemon.
  if (process.comm() == "srun") return true;
  return process.python().empty() && offspring.launched_life_s > 0 &&
         (offspring.launched_life_s >= LifeOf(process) / 2 ||
          CpuSeconds(process.time()) < kShareOfLife * offspring.cpu_s) &&
         CpuSeconds(process.time()) <
             std::max(kShareOfDescendants * offspring.cpu_s, kShareOfLife * LifeOf(process));
}

void MarkLaunchers(v1::Profile& profile) {
  const std::vector<int> parents = ParentsOf(profile);
  std::vector<Offspring> offspring(parents.size());
  for (const int parent : parents) {
    if (parent >= 0) ++offspring[parent].children;
  }
  for (int leaf = 0; leaf < profile.processes_size(); ++leaf) {
    for (int i = leaf; i >= 0 && offspring[i].children == 0; i = parents[i]) {
      offspring[i].children = -1;
      v1::Process& process = *profile.mutable_processes(i);
      process.set_launcher(IsLauncher(process, offspring[i]));
      if (parents[i] < 0) break;
      Offspring& family = offspring[parents[i]];
      --family.children;
      family.cpu_s += offspring[i].cpu_s + CpuSeconds(process.time());
      if (process.launcher() || process.comm() != profile.processes(parents[i]).comm())
        family.launched_life_s += LifeOf(process);
    }
  }
}

}  // namespace

std::vector<int> ParentsOf(const v1::Profile& profile) {
  std::multimap<std::pair<std::string_view, uint32_t>, int> by_pid;
  for (int i = 0; i < profile.processes_size(); ++i) {
    const v1::Process& process = profile.processes(i);
    if (process.pid() != 0) by_pid.insert({{process.host(), process.pid()}, i});
  }
  std::vector<int> parents(profile.processes_size(), -1);
  for (int i = 0; i < profile.processes_size(); ++i) {
    const v1::Process& process = profile.processes(i);
    const auto [first, last] = by_pid.equal_range({process.host(), process.ppid()});
    if (first == last) continue;
    // If the id was used again, the parent is the last of them to have started by then.
    const int latest = std::prev(last)->second;
    parents[i] = profile.processes(latest).start_s() <= process.start_s() ? latest : first->second;
  }
  std::vector<int> seen_from(parents.size(), -1);
  for (int start = 0; start < std::ssize(parents); ++start) {
    for (int i = start; i >= 0 && seen_from[i] < 0; i = parents[i]) {
      seen_from[i] = start;
      if (parents[i] >= 0 && seen_from[parents[i]] == start) parents[i] = -1;
    }
  }
  return parents;
}

void MarkRoles(v1::Profile& profile) {
  constexpr double kAwake = 0.02;
  MarkLaunchers(profile);
  std::map<uint32_t, double> on_path;
  for (const v1::StackTime& time : profile.stacks().path())
    on_path[time.thread()] += time.seconds();
  uint32_t number = 0;
  for (v1::Process& process : *profile.mutable_processes()) {
    for (v1::Thread& thread : *process.mutable_threads()) {
      const double awake_s = std::max(CpuSeconds(thread.time()), on_path[++number]);
      // Hundreds of threads that share the work each run for very little of their lives.
      const bool has_share =
          4 * CpuSeconds(thread.time()) * process.threads_size() > CpuSeconds(process.time());
      thread.set_dormant(thread.tid() != process.pid() && !has_share &&
                         awake_s < kAwake * thread.lifetime_s());
    }
  }
}

v1::Ledger SumOfActive(const v1::Profile& profile) {
  v1::Ledger sum;
  for (const v1::Process& process : profile.processes()) {
    for (const v1::Thread& thread : process.threads()) {
      if (!StandsBy({&process, &thread})) Add(sum, thread.time());
    }
  }
  return sum;
}

const v1::Process* MainProcess(const v1::Profile& profile) {
  const std::vector<int> parents = ParentsOf(profile);
  const v1::Process* root = nullptr;
  const v1::Process* busiest = nullptr;
  for (int i = 0; i < profile.processes_size(); ++i) {
    const v1::Process& process = profile.processes(i);
    if (IsTarget(profile, process) && root == nullptr) root = &process;
    const bool outermost = parents[i] < 0 || profile.processes(parents[i]).launcher();
    if (process.launcher() || !outermost || process.pid() == 0 ||
        LifeOf(process) < profile.wall_s() / 2)
      continue;
    if (busiest == nullptr || process.time().work_s() > busiest->time().work_s())
      busiest = &process;
  }
  return busiest == nullptr || (root != nullptr && !root->launcher()) ? root : busiest;
}

std::string NameOf(const v1::Process& process) {
  return process.has_rank() ? fmt::format("rank {}", process.rank()) : process.comm();
}

std::string NameOf(const ThreadOf& one, const v1::Process* main) {
  const v1::Process& process = *one.process;
  const bool namesake = main != nullptr && main != &process && !process.has_rank() &&
                        main->comm() == process.comm() && main->ppid() != process.ppid();
  std::string name = NameOf(process) + (namesake ? " child" : "");
  if (IsMain(one) || process.pid() == 0) return name;
  if (one.thread->comm() == process.comm()) return name + " thread";
  return process.has_rank() ? fmt::format("{} {}", name, one.thread->comm()) : one.thread->comm();
}

}  // namespace spind
