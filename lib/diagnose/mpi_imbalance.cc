#include <set>

#include "lib/diagnose/findings.h"

namespace spind {
namespace {

struct Rank {
  std::string name;
  double useful_s = 0;
  double idle_s = 0;  // the part of that in which it sleeps, or waits for input
  Tally doing;
};

std::string NameRank(const Team& team) {
  return team.process->has_rank()
             ? fmt::format("Rank {} (pid {})", team.process->rank(), team.process->pid())
             : "";
}

}  // namespace

void FindMpiImbalance(Diagnosis& diagnosis) {
  constexpr double kBalanced = 0.9;
  Teams teams = diagnosis.TeamsWhere([](const Team& team) { return team.IsMpi(); });
  if (teams.empty()) return;
  // Leave out launchers and drivers, which load the library too, and the ranks of other steps,
  // which live at another time.
  std::set<uint32_t> parents;
  for (const Team* team : teams) parents.insert(team->process->ppid());
  const v1::Process& polling = *teams.front()->process;
  std::erase_if(teams, [&](const Team* team) {
    const v1::Process& process = *team->process;
    const double together_s =
        std::min(process.end_s(), polling.end_s()) - std::max(process.start_s(), polling.start_s());
    return together_s < (polling.end_s() - polling.start_s()) / 2 ||
           (team->runtime->sync_spin_s() == 0 &&
            (NameRank(*team).empty() || parents.contains(process.pid())));
  });
  if (teams.size() < 2) return;
  std::map<const v1::Process*, std::pair<const Team*, Rank>> ranks;
  for (const Team* team : teams) {
    const std::string name = NameRank(*team);
    ranks[team->process] = {
        team, {name.empty() ? fmt::format("Process {}", team->process->pid()) : name}};
  }
  // Useful time is the main thread's time outside MPI. Every state counts, since I/O can make a
  // rank late.
  diagnosis.ForEachStretch(std::nullopt, [&](const Stretch& stretch) {
    const auto found = ranks.find(stretch.whose.process);
    if (found == ranks.end() || stretch.whose.thread != found->second.first->main) return;
    auto& [team, rank] = found->second;
    const std::string& library = team->runtime->library();
    if (std::any_of(stretch.frames.begin(), stretch.frames.end(),
                    [&](auto* frame) { return frame->library() == library; }))
      return;
    rank.useful_s += stretch.time.seconds();
    const WaitReason reason = ReasonOf(stretch.time);
    if (reason == WaitReason::kSleep || reason == WaitReason::kPipe || reason == WaitReason::kChild)
      rank.idle_s += stretch.time.seconds();
    rank.doing.Add(OwnLine(stretch.frames), stretch.time.seconds());
  });
  const Rank* late = &ranks.begin()->second.second;
  double mean_s = 0;
  for (const auto& [process, entry] : ranks) {
    if (entry.second.useful_s > late->useful_s) late = &entry.second;
    mean_s += entry.second.useful_s / static_cast<double>(ranks.size());
  }
  double cpu_s = 0;
  for (const auto& [process, entry] : ranks)
    cpu_s += std::min(entry.first->sync_s, late->useful_s - entry.second.useful_s);
  if (mean_s >= kBalanced * late->useful_s || !diagnosis.Matters(cpu_s, 0)) return;

  const bool sleeps = late->idle_s > late->useful_s / 2;
  v1::Finding& finding =
      diagnosis.Add("mpi-imbalance", "caller", cpu_s, sleeps ? 0 : late->useful_s - mean_s);
  finding.set_subject(sleeps ? "Polling for a rank that sleeps" : "Imbalance between MPI ranks");
  if (const v1::Frame* line = late->doing.Heaviest()) *finding.mutable_frame() = *line;
  finding.set_evidence(fmt::format(
      "{} is late{}, while the others poll in {}. Load balance is {:.2f}: useful time is {} on "
      "average "
      "over {} ranks, and {} at most.",
      late->name, finding.has_frame() ? ", in " + Label(finding.frame()) : "", TitlesOf(teams),
      mean_s / late->useful_s, Duration(mean_s), ranks.size(), Duration(late->useful_s)));
  finding.set_change(
      sleeps ? "That rank sleeps, and has no work to move. Let the others sleep too, as "
               "with MPI_Iprobe or MPI_Test and a short sleep."
             : "Move work from that rank to the others. Yielding would save no CPU.");
  for (Team* team : teams)
    team->sync_s -= std::min(team->sync_s, late->useful_s - ranks[team->process].second.useful_s);
}

}  // namespace spind
