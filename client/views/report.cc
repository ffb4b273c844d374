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
  const auto render = [&](int functions, bool threads) {
    const std::string places = CallSummary(profile, kReportRoutines, screen) +
                               WorkPlaces(profile, functions, screen) +
                               WaitPlaces(profile, kReportWaits, screen);
    return Paragraphs({Headline(profile, "{} wall", screen), LedgerBars(profile, screen),
                       SpinVerdict(profile, screen), places,
                       threads ? Breakdown(profile, kReportThreads, screen) : "",
                       Notes(Caveats(profile), screen)});
  };
  // To keep it to one screen the threads give way first, and then the lesser functions.
  const int room = screen.rows == INT32_MAX ? kOneScreen : std::max(kOneScreen, screen.rows - 2);
  std::string text = render(kReportFunctions, true);
  for (int functions = kReportFunctions; functions > 0 && LinesOf(text) > room; --functions)
    text = render(functions, false);
  return text;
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
