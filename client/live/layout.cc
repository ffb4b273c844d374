#include "client/live/layout.h"

#include <fmt/format.h>

#include "absl/strings/str_split.h"
#include "client/views/call_tree.h"
#include "client/views/calls.h"
#include "client/views/caveats.h"
#include "client/views/findings.h"
#include "client/views/mpi.h"
#include "client/views/nodes.h"
#include "client/views/path.h"
#include "client/views/places.h"

namespace spinctl {
namespace {

using Kind = Place::Kind;

constexpr int kLeastColumns = 50;
constexpr int kLeastRows = 8;
constexpr int kIdWidth = 8;
constexpr int kUserWidth = 9;
constexpr int kFigureWidth = 6;

constexpr const char* kKeyHelp = R"(Keys
  Up, Down, j, k      Move; also PgUp, PgDn, Home and End
  Enter, Right        Go into a job, a process, a thread, a stack or a function
  Esc, Left           Go back, or drop the filter
  Space               Open or shut a group
  s                   Sort by waste, work, runqueue, blocked, id or name
  /                   Filter by name or id
  p                   Pause
  w                   Save the target's history as a profile, in this folder
  q                   Quit

States)";
constexpr std::array<std::string_view, 4> kMeanings = {
    "on a CPU, doing something", "on a CPU, busy-waiting", "ready to run, with no CPU", "asleep"};

void AddText(std::vector<Line>& lines, const std::string& text) {
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty()))
    lines.push_back({{{std::string(line), line[0] == ' ' ? Style::kPlain : Style::kStrong}}});
}

Line TitleLine(const Browser& browser, const Chrome& chrome, const Screen& screen) {
  const std::optional<Profile>& profile = browser.level().profile;
  std::vector<std::string> facts;
  if (chrome.paused) facts.emplace_back("PAUSED");
  std::string title = "spinctl";
  if (profile) {
    const bool over =
        profile->pid() != 0 && std::all_of(profile->processes().begin(), profile->processes().end(),
                                           [](auto& one) { return one.exited(); });
    if (over) facts.emplace_back("EXITED");
    const auto silent =
        std::count_if(profile->nodes().begin(), profile->nodes().end(),
                      [](auto& node) { return !node.error().empty() && !node.absent(); });
    if (silent > 0) facts.push_back(Plural(silent, "node") + " LEFT OUT");
    facts.push_back("last " + Duration(profile->wall_s()));
    facts.push_back(Printable(SizeOf(*profile).back(), screen));
    if (spind::IsStuck(*profile)) facts.insert(facts.begin(), "STUCK");
    facts.push_back(Plural(profile->cpus_allowed(), "CPU"));
    title = TitleOf(*profile);
  }
  const Place& place = browser.level().place;
  if (!place.host.empty()) title = place.host + ": " + title;
  if (place.kind >= Kind::kThread) title = fmt::format("thread {} of {}", place.tid, title);
  const std::string right = fmt::format(" {} ", fmt::join(facts, screen.Dot()));
  return {{{Fit(" " + title, screen.columns - WidthOf(right), screen), Style::kStrong}, {right}},
          true};
}

// The legend, with the totals in it.
Line TotalsLine(const Browser::Level& level, const Screen& screen) {
  Line line{{{" "}}};
  if (!level.profile) return line;
  const Profile& profile = *level.profile;
  const spind::v1::Ledger active = spind::SumOfActive(profile);
  const spind::v1::Ledger* time = level.place.kind == Kind::kNode ? &profile.time() : &active;
  for (const auto& [process, thread] : spind::NumberThreads(profile)) {
    if (thread == nullptr || process->pid() != level.place.pid) continue;
    if (level.place.tid == 0) time = &process->time();
    if (level.place.tid == thread->tid()) time = &thread->time();
  }
  const Shares seconds = ByState(*time);
  const spind::v1::Cpus& cpus = profile.cpus();
  const double cpus_s = TotalSeconds(cpus);
  const auto amount = [&](size_t state) -> std::string {
    if (level.place.kind == Kind::kJob)
      return kStates[state] == State::kWork   ? Percent(cpus.work_s(), cpus_s)
             : kStates[state] == State::kSpin ? Percent(cpus.spin_s(), cpus_s)
                                              : "";
    if (level.place.kind != Kind::kNode) return Percent(seconds[state], TotalSeconds(*time));
    if (kStates[state] == State::kBlocked) return "";
    return fmt::format("{:.2f}", seconds[state] / std::max(profile.wall_s(), 1e-9));
  };
  for (size_t state = 0; state < kStates.size(); ++state) {
    line.spans.push_back(
        {fmt::format("{0}{0}", GlyphOf(state, screen)), static_cast<Style>(state)});
    line.spans.push_back({fmt::format(" {} ", NameOf(kStates[state]))});
    line.spans.push_back({amount(state) + "  ", Style::kStrong});
    if (level.place.kind == Kind::kJob && kStates[state] == State::kSpin) {
      line.spans.push_back({"idle "});
      line.spans.push_back({Percent(cpus.idle_s(), cpus_s), Style::kStrong});
      line.spans.push_back({" of the CPUs   ", Style::kFaint});
    }
  }
  if (level.place.kind == Kind::kNode) line.spans.push_back({"in CPUs", Style::kFaint});
  return line;
}

struct Columns {
  Columns(Kind kind, const Screen& screen)
      : user(kind == Kind::kNode ? kUserWidth : 0),
        id(kind < Kind::kThread ? kIdWidth : 0),
        figures(kind < Kind::kThread    ? 3
                : kind == Kind::kThread ? 1
                                        : 0),
        bar(kind >= Kind::kStack ? 0 : screen.columns / (kind == Kind::kThread ? 8 : 5)),
        trend(kind < Kind::kThread && screen.columns >= 70 ? screen.columns / 10 : 0),
        name(screen.columns - user - id - figures * kFigureWidth - bar - trend - 3) {}

  int user, id, figures, bar, trend, name;
};

std::string UserCell(const std::string& user, const Columns& columns, const Screen& screen) {
  return columns.user > 0 ? " " + Fit(user, columns.user - 1, screen) : "";
}

Line HeaderLine(Kind kind, const Columns& columns, const Screen& screen) {
  constexpr std::array kNames = {"JOB OR PROCESS",
                                 "THREADS, BY POOL",
                                 "THREADS, BY POOL",
                                 "WHERE ITS TIME GOES",
                                 "THE HEAVIEST STACK THERE, FROM ITS LEAF",
                                 "LINES AND INSTRUCTIONS, OF ALL THREADS"};
  const char* figures = columns.figures == 3   ? "  WORK  SPIN  RUNQ"
                        : columns.figures == 1 ? "  TIME"
                                               : "";
  return {{{fmt::format(" {}{:>{}} {:{}}{} {}",
                        Fit(kNames[static_cast<int>(kind)], columns.name, screen) +
                            UserCell("USER", columns, screen),
                        columns.id > 0 ? "ID" : "", columns.id, "", columns.bar, figures,
                        columns.trend > 0 ? "TREND" : ""),
            Style::kFaint}}};
}

Line RowLine(const Browser::Listed& listed, const Browser::Level& level, bool selected,
             const Columns& columns, const Screen& screen) {
  const Row& row = *listed.row;
  const bool on_node = level.place.kind == Kind::kNode;
  const char* mark = row.members.empty() ? "" : listed.open ? "- " : "+ ";
  // The cursor has a character too, for a terminal that cannot reverse.
  Line line{{{(selected ? ">" : " ") +
                  Fit(std::string(2 * listed.depth, ' ') + mark + row.name, columns.name, screen) +
                  UserCell(row.user, columns, screen) +
                  fmt::format("{:>{}} ", row.id != 0 ? std::to_string(row.id) : "", columns.id),
              row.members.empty() ? Style::kPlain : Style::kStrong}},
            selected};
  const Shares shares = SharesOf(row);
  AppendBar(line, shares, columns.bar, screen);
  line.spans.back().style = Style::kBlocked;
  for (int i = 0; i < columns.figures; ++i) {
    const double seconds = columns.figures == 1 ? TotalSeconds(row.time) : ByState(row.time)[i];
    const std::string figure = on_node ? fmt::format("{:.{}f}", seconds / level.profile->wall_s(),
                                                     seconds < 99 * level.profile->wall_s() ? 2 : 0)
                                       : Percent(seconds, row.whole_s);
    line.spans.push_back({fmt::format("{:>{}}", figure, kFigureWidth),
                          seconds < 0.005 * row.whole_s ? Style::kFaint : Style::kPlain});
  }
  line.spans.push_back({" "});
  if (const auto trend = level.trends.find(row.key); trend != level.trends.end())
    AppendTrend(line, trend->second, columns.trend, screen);
  return line;
}

// The findings, hot functions and calls, in as much detail as fits.
std::vector<Line> Details(const Profile& profile, int room, const Screen& screen) {
  std::vector<Line> lines;
  constexpr std::array<std::array<int, 4>, 5> kSizes = {
      {{9, 6, 4, 4}, {1, 3, 2, 2}, {1, 1, 1, 2}, {0, 1, 1, 1}, {0, 1, 1, 0}}};
  for (const auto& [findings, functions, routines, parts] : kSizes) {
    lines.clear();
    AddText(lines, Diagnosis(profile, findings, screen, false) +
                       NodesOrRanks(profile, parts, parts == 2 ? 3 : parts, screen) +
                       WallPlaces(profile, parts, screen) + WorkPlaces(profile, functions, screen) +
                       CallSummary(profile, routines, screen) +
                       (parts > 0 ? Notes(Caveats(profile), screen) : ""));
    if (std::ssize(lines) <= room) break;
  }
  lines.resize(std::min<size_t>(lines.size(), std::max(0, room)));
  return lines;
}

Line Footer(const Browser& browser, const Chrome& chrome, const Screen& screen) {
  const std::string& filter = browser.level().filter;
  std::string text =
      fmt::format(" Enter in  Esc back  s sort: {}  / filter{}  p pause  w save  ? help  q quit",
                  browser.order(), filter.empty() ? "" : ": " + filter);
  if (!chrome.trouble.empty()) text = " " + chrome.trouble;
  if (!chrome.notice.empty()) text = " " + chrome.notice;
  if (chrome.filtering) text = " Filter: " + filter + "_";
  if (chrome.helping) text = " Any key goes back";
  return {{{Fit(text, screen.columns, screen)}}, true};
}

void AddHelp(std::vector<Line>& lines, const Screen& screen) {
  AddText(lines, kKeyHelp);
  for (size_t state = 0; state < kStates.size(); ++state) {
    lines.push_back({{{fmt::format("  {0}{0}", GlyphOf(state, screen)), static_cast<Style>(state)},
                      {fmt::format(" {:17}{}", NameOf(kStates[state]), kMeanings[state])}}});
  }
  AddText(lines,
          "Trend\n  A mark for each refresh. Height is work, unless another state has more.");
}

void AddRows(std::vector<Line>& lines, Browser& browser, const Screen& screen) {
  const Browser::Level& level = browser.level();
  const Kind kind = level.place.kind;
  const Columns columns(kind, screen);
  const int count = static_cast<int>(browser.listed().size());
  lines.push_back(TotalsLine(level, screen));
  lines.push_back(HeaderLine(kind, columns, screen));
  const int room = screen.rows - static_cast<int>(lines.size()) - 1;
  std::vector<Line> details;
  if (level.profile && (kind == Kind::kJob || kind == Kind::kProcess))
    details = Details(*level.profile, room - std::min(count, room / 2) - 1, screen);
  if (level.profile && kind == Kind::kNode) {
    AddText(details, Notes(NodeCaveats(level.profile->nodes()), screen));
    details.resize(std::min<size_t>(details.size(), room / 2));
  }
  const int height = room - static_cast<int>(details.size()) - 1;
  const int top = browser.Scroll(height);
  const int cursor = browser.cursor();
  for (int i = top; i < std::min(count, top + height); ++i)
    lines.push_back(RowLine(browser.listed()[i], level, i == cursor, columns, screen));
  const std::string remark =
      !level.profile   ? " Waiting for the daemon"
      : count == 0     ? " Nothing matches"
      : count > height ? fmt::format(" {} to {} of {}", top + 1, top + height, Count(count))
                       : "";
  lines.push_back({{{remark, Style::kFaint}}});
  lines.insert(lines.end(), details.begin(), details.end());
}

}  // namespace

std::vector<Line> LayOut(Browser& browser, const Chrome& chrome, const Screen& screen) {
  if (screen.columns < kLeastColumns || screen.rows < kLeastRows)
    return {{{{"Too small; q quits"}}}};
  std::vector<Line> lines = {TitleLine(browser, chrome, screen)};
  chrome.helping ? AddHelp(lines, screen) : AddRows(lines, browser, screen);
  lines.resize(screen.rows - 1);
  lines.push_back(Footer(browser, chrome, screen));
  return lines;
}

}  // namespace spinctl
