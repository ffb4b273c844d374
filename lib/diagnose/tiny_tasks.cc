#include <set>

#include "lib/diagnose/findings.h"
#include "lib/diagnose/system_calls.h"

namespace spind {

// If a pool's threads do less work in all than the job spends with them, one thread would be
// faster. The time in between goes on handing the tasks over.
void FindTinyTasks(Diagnosis& diagnosis) {
  constexpr double kShare = 0.25;
  const Teams teams = diagnosis.TeamsWhere([](const Team& team) {
    return team.HasPool() && team.known().family != RuntimeFamily::kBlas && !team.IsOwn() &&
           team.spin_s() > 0;
  });
  if (teams.empty()) return;
  Team& team = *teams.front();
  const std::set<const v1::Thread*> workers(team.workers.begin(), team.workers.end());
  const auto hands_over = [&](const Stretch& stretch) {
    const auto own = std::find_if(stretch.frames.rbegin(), stretch.frames.rend(),
                                  [](const v1::Frame* frame) { return IsOwnNative(*frame); });
    return own != stretch.frames.rend() && (*own)->library() == team.runtime->library() &&
           (StateOf(stretch.time) == State::kSpin || HandsOver(stretch.frames));
  };
  // The path stops at a wait only if no thread was working for the job then.
  Legs legs = diagnosis.OpenLegs();
  std::erase_if(legs, [&](const Leg* leg) {
    return leg->whose.process != team.process || !hands_over(*leg) ||
           StateOf(leg->time) == State::kBlocked || leg->whose.thread->dormant();
  });
  if (!diagnosis.HoldsUp(SecondsOf(legs), kShare)) return;
  double wall_s = SecondsOf(legs);
  for (const Leg* leg : diagnosis.OpenLegs()) {
    if (workers.contains(leg->whose.thread) && !hands_over(*leg)) wall_s += leg->time.seconds();
  }
  double handing_s = 0;
  Tally lines;
  diagnosis.ForEachStretch(std::nullopt, [&](const Stretch& stretch) {
    if (stretch.whose.process != team.process) return;
    const bool works = StateOf(stretch.time) == State::kWork;
    const bool serves = workers.contains(stretch.whose.thread);
    if (works && hands_over(stretch)) handing_s += stretch.time.seconds();
    if (works && serves && !hands_over(stretch)) wall_s -= stretch.time.seconds();
    if (!serves && hands_over(stretch) && !stretch.whose.thread->dormant())
      lines.Add(OwnLine(stretch.frames), stretch.time.seconds());
  });
  if (!diagnosis.HoldsUp(wall_s, kShare)) return;
  v1::Finding& finding =
      diagnosis.Add("tiny-tasks", "caller", team.Claim(team.spin_s()) + handing_s, wall_s);
  finding.set_subject(fmt::format("Handing tiny tasks to {}", RuntimeTitle(team.runtime->name())));
  finding.set_evidence(
      fmt::format("For {}, its threads only look for tasks, yield and wake each other{}.",
                  Duration(SecondsOf(legs)), PlaceAt(lines, finding)));
  finding.set_change(std::string(team.known().to_cure_tiny_tasks));
  std::erase_if(legs = diagnosis.OpenLegs(), [&](const Leg* leg) {
    return !workers.contains(leg->whose.thread) && !hands_over(*leg);
  });
  Explain(legs);
}

}  // namespace spind
