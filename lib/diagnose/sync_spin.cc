#include "lib/diagnose/findings.h"

namespace spind {
namespace {

// Where the program was while threads spun in `library`.
const v1::Frame* FindWaitingLine(const Diagnosis& diagnosis, const std::string& library) {
  Tally lines;
  diagnosis.ForEachStretch(State::kSpin, [&](const Stretch& stretch) {
    const Frames& frames = stretch.frames;
    const v1::Frame* line = OwnLine(frames);
    if (line != nullptr && line->library() != library &&
        std::any_of(frames.begin(), frames.end(),
                    [&](auto* frame) { return frame->library() == library; })) {
      lines.Add(line, stretch.time.seconds());
    }
  });
  return lines.Heaviest();
}

void FindOwnLoop(Diagnosis& diagnosis, const v1::Spin& spin) {
  if (spin.runtime() != RuntimeOf(0).name) return;
  double spin_s = SpinOf(diagnosis.TeamsWhere(
      [&](const Team& team) { return team.IsOwn() && team.runtime->library() == spin.library(); }));
  if (!diagnosis.Matters(spin_s, 0)) return;
  Tally loops;
  diagnosis.ForEachStretch(State::kSpin, [&](const Stretch& stretch) {
    const auto loop = std::find_if(stretch.frames.rbegin(), stretch.frames.rend(),
                                   [&](auto* frame) { return frame->library() == spin.library(); });
    if (loop == stretch.frames.rend()) return;
    // The user can do nothing about the loops of a library that MPI calls, or that is being loaded.
    if (MpiCall(stretch.frames) != nullptr || std::ranges::any_of(stretch.frames, [](auto* frame) {
          return FileName(frame->library()).starts_with("ld-linux");
        })) {
      spin_s -= stretch.time.seconds();
    } else {
      loops.Add(*loop, stretch.time.seconds());
    }
  });
  if (!diagnosis.Matters(spin_s, 0)) return;
  v1::Finding& finding = diagnosis.Add("sync-spin", "caller", spin_s, 0);
  finding.set_subject(fmt::format("A busy-wait loop in {}", FileName(spin.library())));
  if (const v1::Frame* loop = loops.Heaviest()) *finding.mutable_frame() = *loop;
  finding.set_evidence(fmt::format("{} {} in {}.", Plural(spin.threads(), "thread"),
                                   spin.threads() == 1 ? "polls" : "poll",
                                   finding.has_frame() ? Label(finding.frame()) : "it"));
  finding.set_change(finding.has_frame() && IsInstalled(finding.frame())
                         ? "That code is not your own. Give it fewer threads, or look for its "
                           "option to sleep while it waits."
                         : "Sleep there instead, on a condition variable or a timer.");
}

}  // namespace

void FindSyncSpin(Diagnosis& diagnosis) {
  std::map<std::string, Teams> by_library;
  for (Team* team : diagnosis.TeamsWhere(
           [](const Team& one) { return one.sync_s > 0 && !one.IsOwn() && !one.IsMpi(); }))
    by_library[team->runtime->library()].push_back(team);
  for (const auto& [library, teams] : by_library) {
    const Team& largest = *teams.front();
    double spin_s = 0;
    double excused_s = 0;
    for (const Team* team : teams) spin_s += team->sync_s, excused_s += team->SpinFromPreemption();
    // If the work were shared evenly, each thread would save its share of the waiting.
    const uint32_t threads = std::max(2U, largest.runtime->threads());
    const double wall_s = largest.sync_s / threads;
    if (!diagnosis.Matters(spin_s - excused_s, 0)) continue;
    const bool is_blas = !largest.runtime->threading().empty();
    // With no threads of its own to wait for, a runtime waits for a device.
    const bool for_device = largest.known().family == RuntimeFamily::kOther;
    v1::Finding& finding = diagnosis.Add("sync-spin", is_blas ? "library" : "caller", spin_s,
                                         is_blas || for_device ? 0 : wall_s);
    finding.set_subject(fmt::format("Waiting inside {}", TitlesOf(teams)));
    if (const v1::Frame* line = FindWaitingLine(diagnosis, library))
      *finding.mutable_frame() = *line;
    finding.set_evidence(fmt::format(
        "{} of {} spin while they wait for {}{}.", for_device ? "Calls" : Plural(threads, "thread"),
        FileName(library), for_device ? "the GPU" : "each other",
        finding.has_frame() ? ", mostly at " + Label(finding.frame()) : ""));
    finding.set_change(std::string(largest.known().to_cure_sync_spin));
  }
  for (const v1::Spin& spin : diagnosis.profile().spin()) FindOwnLoop(diagnosis, spin);
}

}  // namespace spind
