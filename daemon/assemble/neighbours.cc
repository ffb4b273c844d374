#include "daemon/assemble/neighbours.h"

#include <fmt/format.h>
#include <unistd.h>

#include "lib/profile/verdict.h"
#include "lib/profile/words.h"

namespace spind {

bool HasNeighbours(const v1::Profile& profile) {
  return std::ranges::count(profile.findings(), kNeighbour, &v1::Finding::id) > 0;
}

void NameNeighbours(const Slice& node, const Target& target, v1::Profile& profile) {
  constexpr double kLeastShare = 0.2;
  // The slice runs up to now. If that is long after the job, it cannot say who was busy then.
  if (UnixSeconds(node.end) - profile.start_unix_s() > 2 * profile.wall_s() + 2) return;
  CpuMask allowed;
  for (const auto& [key, sums] : node.threads) {
    if (target.Covers(*key.first->process)) allowed.Add(key.first->cpus);
  }
  // A program is a name. One of its processes stands for it.
  std::map<std::string_view, std::pair<double, pid_t>> programs;
  for (const auto& [key, sums] : node.threads) {
    const Thread& thread = *key.first;
    const double start_s = UnixSeconds(thread.start) - profile.start_unix_s();
    const bool own = thread.process->pid == getpid() || thread.process->ppid == getpid();
    if (own || target.Covers(*thread.process) || !allowed.Has(static_cast<int>(thread.last_cpu)) ||
        start_s > profile.wall_s() ||
        (thread.end && UnixSeconds(*thread.end) < profile.start_unix_s()))
      continue;
    auto& [cpu_s, pid] = programs[thread.process->comm];
    if (Seconds(sums.time[abi::kOnCpu]) > cpu_s / 2) pid = thread.process->pid;
    cpu_s += Seconds(sums.time[abi::kOnCpu]);
  }
  const auto busiest =
      std::ranges::max_element(programs, {}, [](const auto& one) { return one.second.first; });
  const bool seen =
      busiest != programs.end() &&
      busiest->second.first > kLeastShare * (profile.cpus().others_s() - profile.daemon_cpu_s());
  *std::ranges::find(*profile.mutable_findings(), kNeighbour, &v1::Finding::id)
       ->mutable_evidence() += seen ? fmt::format(" The busiest that you may see is {} (pid {}).",
                                                  busiest->first, busiest->second.second)
                                    : " They are another user's, or outside this daemon's view.";
  AddVerdict(profile);
}

}  // namespace spind
