#include "client/views/report.h"

#include <fmt/format.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "client/views/calls.h"
#include "client/views/caveats.h"
#include "client/views/findings.h"
#include "client/views/jobs.h"
#include "client/views/mpi.h"
#include "client/views/path.h"
#include "client/views/places.h"
#include "client/views/timed.h"

namespace spinctl {
namespace {

constexpr int kOneScreen = 23;
constexpr int kMostTopRows = 200;
// The blank line, a title, the header, and the line that the cursor rests on.
constexpr int kTableOverhead = 4;

int LinesOf(const std::string& text) {
  return static_cast<int>(std::count(text.begin(), text.end(), '\n'));
}

std::string Breakdown(const Profile& profile, int rows, const Screen& screen) {
  return profile.pid() == 0 ? ProcessTable(profile, rows, screen)
                            : ThreadTable(profile, rows, screen);
}

std::string GivenLine(const Profile& profile) {
  const std::string text = AllocationText(profile.allocation());
  return text.empty() ? "" : "  Given    " + text + "\n";
}

struct Rows {
  int threads, functions, runtimes, routines, waits, wall, findings, ranks;
  bool notes_run_on = false;  // as one paragraph
};

std::string LayOut(const Profile& profile, const Rows& rows, const Screen& screen) {
  const std::string places =
      StepTable(profile, rows.wall, screen) + NodesOrRanks(profile, rows.wall, rows.ranks, screen) +
      WallPlaces(profile, rows.wall, screen) + WaitPlaces(profile, rows.waits, screen) +
      WorkPlaces(profile, rows.functions, screen) +
      LibraryShares(profile, rows.functions > 0, screen) +
      TimedTable(profile, std::max(2, rows.wall), screen) +
      CallSummary(profile, rows.routines, screen) + RuntimeTable(profile, rows.runtimes, screen);
  std::vector<std::string> notes = Caveats(profile);
  if (rows.notes_run_on && !notes.empty()) notes = {absl::StrJoin(notes, " ")};
  return Paragraphs(
      {Headline(profile, "{} wall", screen), LedgerBars(profile, screen) + GivenLine(profile),
       Diagnosis(profile, rows.findings, screen), places,
       rows.threads > 0 ? Breakdown(profile, rows.threads, screen) : "", Notes(notes, screen)});
}

}  // namespace

std::string ReportView(const Profile& profile, const Screen& screen) {
  // We try these layouts in turn until the report fits one screen. Less important rows go first.
  constexpr std::array kLayouts = {Rows{5, 4, 4, 3, 2, 6, 9, 6}, Rows{0, 4, 4, 3, 2, 5, 9, 4},
                                   Rows{0, 2, 2, 2, 2, 4, 9, 4}, Rows{0, 0, 2, 2, 1, 4, 9, 3},
                                   Rows{0, 0, 1, 1, 1, 3, 9, 3}, Rows{0, 0, 0, 1, 0, 3, 9, 3},
                                   Rows{0, 0, 0, 1, 0, 3, 9, 1}, Rows{0, 0, 0, 1, 0, 2, 2, 1},
                                   Rows{0, 0, 0, 1, 0, 2, 1, 0}, Rows{0, 0, 0, 0, 0, 2, 1, 0}};
  const int room = screen.IsTerminal() ? std::max(kOneScreen, screen.rows - 2) : kOneScreen;
  std::string text;
  for (Rows rows : kLayouts) {
    if (HasPath(profile)) rows.waits = 0;  // the path has the waits that matter
    text = LayOut(profile, rows, screen);
    if (LinesOf(text) <= room) break;
  }
  // These are harder to read, so we first give up the line that was kept for the prompt.
  for (const int wall : {2, 1}) {
    if (LinesOf(text) > room + 1) text = LayOut(profile, {0, 0, 0, 0, 0, wall, 1, 0, true}, screen);
  }
  return text;
}

std::string FullView(const Profile& profile, const Screen& screen) {
  constexpr int kMany = 20;
  return LayOut(profile, {kMany, kMany, kMany, kMany, kMany, kMany, profile.findings_size(), kMany},
                screen);
}

std::string BriefView(const Profile& profile, const Screen& screen) {
  const std::string use = fmt::format("It used {} of CPU time, and {} of that was spin.\n",
                                      Duration(CpuSeconds(profile.time())),
                                      Percent(profile.time().spin_s(), CpuSeconds(profile.time())));
  const std::string given = AllocationText(profile.allocation());
  return Headline(profile, "{} wall", screen) + use +
         (given.empty() ? "" : "It was given " + given + ".\n") +
         Diagnosis(profile, 0, screen, false) + StepTable(profile, 4, screen) +
         NodesOrRanks(profile, 0, 0, screen) + Notes(Caveats(profile), screen);
}

std::string TopView(const Profile& profile, const Screen& screen) {
  // A node's threads are nearly all asleep, so bars of their sum would say nothing.
  const bool job = profile.pid() != 0;
  const std::string above =
      Paragraphs({Headline(profile, "last {}", screen), job ? LedgerBars(profile, screen) : "",
                  Diagnosis(profile, 1, screen),
                  job ? NodesOrRanks(profile, 2, 1, screen) + WallPlaces(profile, 2, screen) +
                            CallSummary(profile, 2, screen)
                      : ""});
  const std::string below = Notes(Caveats(profile), screen);
  const int used = LinesOf(Paragraphs({above, below}));
  const int rows = std::clamp(screen.rows - used - kTableOverhead + (job ? 1 : 0), 2, kMostTopRows);
  return Paragraphs({above, Breakdown(profile, rows, screen), below});
}

}  // namespace spinctl
