#include "client/views/timed.h"

#include <fmt/format.h>

#include "client/views/table.h"

namespace spinctl {
namespace {

// The probes add a few microseconds to each call.
constexpr double kTooBriefToTime = 20e-6;

uint64_t TimedCalls(const spind::v1::Timed& timed) {
  return timed.counted() - std::min(timed.counted(), timed.untimed());
}

// The library tells apart functions of one name.
std::string NameOfTimed(const Profile& profile, const spind::v1::Timed& timed) {
  std::string name = spind::ShortName(timed.name());
  if (profile.timed_size() > 200) return name;
  for (const spind::v1::Timed& other : profile.timed()) {
    if (&other == &timed || spind::ShortName(other.name()) != name) continue;
    return other.library() == timed.library()
               ? timed.name()
               : fmt::format("{} ({})", name, FileName(timed.library()));
  }
  return name;
}

}  // namespace

std::vector<std::string> FiguresOf(const Profile& profile, const spind::v1::Timed& timed) {
  const auto of_calls = [&](double seconds) {
    return TimedCalls(timed) > 0 ? Duration(seconds) : "-";
  };
  return {NameOfTimed(profile, timed),
          fmt::format("{}{}{}", timed.count() > timed.counted() ? "~" : "", Count(timed.count()),
                      timed.lower_bound() ? "+" : ""),
          timed.estimated() ? "~" + Duration(timed.seconds()) : of_calls(timed.seconds()),
          of_calls(timed.mean_s()),
          of_calls(timed.min_s()),
          of_calls(timed.max_s())};
}

std::vector<std::string> DescribeTimed(const Profile& profile, const spind::v1::Timed& timed) {
  constexpr size_t kMostCallers = 3;
  std::vector<std::string> sentences;
  if (TotalSeconds(timed.time()) > 0)
    sentences.push_back("In all: " + StatesText(timed.time()) + ".");
  double sampled_s = 0;
  for (const spind::v1::Caller& caller : timed.callers()) sampled_s += caller.seconds();
  std::vector<std::string> callers;
  for (const spind::v1::Caller& caller : timed.callers()) {
    if (callers.size() < kMostCallers)
      callers.push_back(Label(caller.frame()) + (timed.callers_size() > 1
                                                     ? " " + Percent(caller.seconds(), sampled_s)
                                                     : ""));
  }
  if (!callers.empty())
    sentences.push_back(fmt::format("Called from {}.", fmt::join(callers, ", ")));
  if (const spind::v1::PathPart& slowest = timed.slowest(); TimedCalls(timed) > 0) {
    std::string text = fmt::format("The slowest call began at {} in thread {}{}",
                                   Duration(timed.slowest_start_s()), slowest.tid(),
                                   profile.nodes_size() > 1 ? " on " + slowest.host() : "");
    if (TotalSeconds(timed.slowest_time()) > 0) text += ": " + StatesText(timed.slowest_time());
    if (slowest.has_callee())
      text += fmt::format("; mostly {} in {}", StateText(StateOf(slowest), ReasonOf(slowest)),
                          Label(slowest.callee()));
    sentences.push_back(text + ".");
  }
  if (timed.untimed() > 0)
    sentences.push_back(fmt::format("{} counted but not timed: the start or the end was not seen.",
                                    Plural(timed.untimed(), "call was", "calls were")));
  return sentences;
}

std::string NameOfDurations(const spind::v1::Interval& interval) {
  return fmt::format("{} to {}", Duration(interval.seconds()), Duration(2 * interval.seconds()));
}

std::string TimedTable(const Profile& profile, int max_rows, const Screen& screen) {
  if (profile.timed().empty()) return "";
  Table table("frrrrr", screen);
  table.Add({"TIMED FUNCTION", "CALLS", "TOTAL", "MEAN", "LEAST", "GREATEST"});
  int shown = 0;
  int uncalled = 0;
  for (const spind::v1::Timed& timed : profile.timed()) {
    if (timed.count() == 0 && profile.timed_size() > 3) {
      ++uncalled;
    } else if (++shown <= max_rows) {
      table.Add(FiguresOf(profile, timed));
    }
  }
  std::vector<std::string> rest;
  if (shown > max_rows)
    rest.push_back(fmt::format("`spinctl calls` has {} more", shown - max_rows));
  if (uncalled > 0)
    rest.push_back(fmt::format("no call of {} was seen", Plural(uncalled, "function")));
  return table.Render() + (rest.empty() ? "" : fmt::format("  ({})\n", fmt::join(rest, "; ")));
}

std::string TimedDetails(const Profile& profile, const Screen& screen) {
  constexpr int kMostDetailed = 8;
  constexpr int kHistogramWidth = 30;
  std::string text;
  for (int i = 0; i < std::min(kMostDetailed, profile.timed_size()); ++i) {
    const spind::v1::Timed& timed = profile.timed(i);
    if (timed.count() == 0) continue;
    text +=
        (text.empty() ? "" : "\n") +
        Clip(Printable(fmt::format("{}, in {}", timed.name(), FileName(timed.library())), screen),
             screen.columns, screen) +
        "\n";
    for (const std::string& sentence : DescribeTimed(profile, timed))
      text += Wrap(Printable(sentence, screen), screen.columns, 2, 4);
    uint64_t most = 0;
    for (const spind::v1::Interval& one : timed.histogram()) most = std::max(most, one.count());
    Table histogram("rrl", screen);
    for (const spind::v1::Interval& one : timed.histogram())
      histogram.AddPrintable({Printable(NameOfDurations(one), screen), Count(one.count()),
                              Bar(static_cast<double>(one.count()), static_cast<double>(most),
                                  kHistogramWidth, screen)});
    text += histogram.Render(4);
  }
  return text;
}

std::vector<std::string> TimedCaveats(const Profile& profile) {
  const auto any = [&](auto test) { return std::ranges::any_of(profile.timed(), test); };
  std::vector<std::string> sentences;
  const char* bound = any(&spind::v1::Timed::lower_bound) ? "Counts marked + may be too low." : "";
  if (any(&spind::v1::Timed::estimated)) {
    sentences.push_back(fmt::format(
        "Some functions were called too often to time every call without slowing the job. Figures "
        "marked ~ are estimates. {}",
        bound));
  } else if (*bound != '\0') {
    sentences.emplace_back(bound);
  }
  if (any([](auto& one) { return TimedCalls(one) > 0 && one.mean_s() < kTooBriefToTime; }))
    sentences.emplace_back("Probes add a few microseconds to the time of each call.");
  return sentences;
}

}  // namespace spinctl
