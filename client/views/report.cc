#include "client/views/report.h"

#include <algorithm>

#include "client/views/calls.h"
#include "client/views/caveats.h"
#include "client/views/places.h"

namespace spinctl {
namespace {

constexpr int kReportRoutines = 3;
constexpr int kReportThreads = 5;
constexpr int kReportFunctions = 4;
constexpr int kReportWaits = 2;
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

}  // namespace

std::string ReportView(const Profile& profile, const Screen& screen) {
  const std::string answer = Paragraphs({Headline(profile, "{} wall", screen),
                                         LedgerBars(profile, screen), SpinVerdict(profile, screen),
                                         CallSummary(profile, kReportRoutines, screen) +
                                             WorkPlaces(profile, kReportFunctions, screen) +
                                             WaitPlaces(profile, kReportWaits, screen)});
  const std::string notes = Notes(Caveats(profile), screen);
  // The threads come last in importance, so they are what gives way to keep it to one screen.
  const std::string whole = Paragraphs({answer, Breakdown(profile, kReportThreads, screen), notes});
  const int room = screen.rows == INT32_MAX ? kOneScreen : std::max(kOneScreen, screen.rows - 2);
  return LinesOf(whole) <= room ? whole : Paragraphs({answer, notes});
}

std::string TopView(const Profile& profile, const Screen& screen) {
  // A node's threads are nearly all asleep, so bars of their sum would say nothing.
  const bool job = profile.pid() != 0;
  const std::string above = Paragraphs(
      {Headline(profile, "last {}", screen), job ? LedgerBars(profile, screen) : "",
       SpinVerdict(profile, screen),
       job ? CallSummary(profile, kReportRoutines, screen) + WaitPlaces(profile, 1, screen) : ""});
  const std::string below = Notes(Caveats(profile), screen);
  const int used = LinesOf(Paragraphs({above, below}));
  const int rows = std::clamp(screen.rows - used - kTableOverhead + (job ? 1 : 0), 2, kMostTopRows);
  return Paragraphs({above, Breakdown(profile, rows, screen), below});
}

}  // namespace spinctl
