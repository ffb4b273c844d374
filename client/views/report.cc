#include "client/views/report.h"

#include <algorithm>

#include "client/views/calls.h"
#include "client/views/caveats.h"

namespace spinctl {
namespace {

constexpr int kReportRoutines = 3;
constexpr int kReportThreads = 5;
constexpr int kMostTopRows = 200;
// The blank line, a title, the header, and the line that the cursor rests on.
constexpr int kTableOverhead = 4;

std::string Breakdown(const Profile& profile, int rows, const Screen& screen) {
  return profile.pid() == 0 ? ProcessTable(profile, rows, screen)
                            : ThreadTable(profile, rows, screen);
}

}  // namespace

std::string ReportView(const Profile& profile, const Screen& screen) {
  return Paragraphs({Headline(profile, "{} wall", screen), LedgerBars(profile, screen),
                     SpinVerdict(profile, screen), CallSummary(profile, kReportRoutines, screen),
                     Breakdown(profile, kReportThreads, screen), Notes(Caveats(profile), screen)});
}

std::string TopView(const Profile& profile, const Screen& screen) {
  // A node's threads are nearly all asleep, so bars of their sum would say nothing.
  const bool job = profile.pid() != 0;
  const std::string above = Paragraphs(
      {Headline(profile, "last {}", screen), job ? LedgerBars(profile, screen) : "",
       SpinVerdict(profile, screen), job ? CallSummary(profile, kReportRoutines, screen) : ""});
  const std::string below = Notes(Caveats(profile), screen);
  const std::string others = Paragraphs({above, below});
  const auto used = static_cast<int>(std::count(others.begin(), others.end(), '\n'));
  const int rows = std::clamp(screen.rows - used - kTableOverhead + (job ? 1 : 0), 2, kMostTopRows);
  return Paragraphs({above, Breakdown(profile, rows, screen), below});
}

}  // namespace spinctl
