#include "client/annotate/listing.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "client/views/caveats.h"
#include "client/views/table.h"
#include "lib/profile/landmarks.h"

namespace spinctl {
namespace {

using Json = nlohmann::ordered_json;

std::string Amount(double seconds) { return seconds >= 0.0005 ? Duration(seconds) : ""; }

// Says which rows to show: the wanted ones, `around` more on each side, and short gaps between.
std::vector<bool> WithContext(const std::vector<bool>& wanted, size_t around, size_t gap) {
  std::vector<bool> shown(wanted.size());
  size_t end = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i]) continue;
    const size_t first = i - std::min(i, around);
    for (size_t j = first <= end + gap ? end : first; j < std::min(wanted.size(), i + around + 1);
         ++j)
      shown[j] = true;
    end = i + around + 1;
  }
  return shown;
}

// The last column is text, which only a terminal cuts.
Table TableWithText(const std::string& figures, const Screen& screen) {
  return {figures + (screen.IsTerminal() ? "f" : "l"), screen};
}

std::string LineTable(const Annotation& annotation, bool full, const Screen& screen) {
  constexpr double kWorthDetails = 0.05;
  const std::vector<AnnotatedLine>& lines = annotation.lines;
  if (lines.empty()) return "";
  const double all_s = TotalSeconds(annotation.time);
  // One state needs no column: the heading says which it is.
  std::vector<size_t> states;
  for (size_t i = 0; i < kStates.size(); ++i) {
    if (full || ByState(annotation.time)[i] > 0.02 * all_s) states.push_back(i);
  }
  if (states.size() == 1) states.clear();
  std::vector<std::string> head = {"LINE", "TOTAL", "", "OWN"};
  for (const size_t state : states)
    head.emplace_back(std::array{"WORK", "SPIN", "RUNQ", "BLOCKED"}[state]);
  const size_t figures = head.size();
  Table table = TableWithText(std::string(figures, 'r'), screen);
  head.emplace_back(FileName(lines[0].file));
  table.Add(head);
  const auto add_text = [&](const std::string& text) {
    std::vector<std::string> cells(figures);
    cells.push_back(text);
    table.Add(std::move(cells));
  };

  std::vector<bool> wanted;
  size_t indent = SIZE_MAX;
  for (const AnnotatedLine& line : lines) {
    wanted.push_back(full || wanted.empty() || TotalSeconds(line.time) > 0.005 * all_s);
    indent = std::min(indent, line.text.find_first_not_of(' '));
  }
  const std::vector<bool> shown = WithContext(wanted, 1, 8);
  for (size_t i = 0; i < lines.size(); ++i) {
    const AnnotatedLine& line = lines[i];
    if (!shown[i]) {
      if (shown[i - 1]) add_text("...");
      continue;
    }
    if (line.file != lines[i - std::min<size_t>(i, 1)].file)
      add_text(fmt::format("In {}:", FileName(line.file)));
    const double seconds = TotalSeconds(line.time);
    std::vector<std::string> cells = {std::to_string(line.number), Amount(seconds),
                                      Amount(seconds).empty() ? "" : Percent(seconds, all_s),
                                      Amount(TotalSeconds(line.own))};
    for (const size_t state : states) cells.push_back(Amount(ByState(line.time)[state]));
    const std::string text = line.text.substr(std::min(indent, line.text.size()));
    cells.push_back(text);
    table.Add(std::move(cells));
    if (!full && seconds < kWorthDetails * all_s) continue;
    for (const std::string& detail : line.details)
      table.AddHeading(std::string(absl::StripTrailingAsciiWhitespace(Wrap(
          (screen.unicode ? "└ " : "` ") + Printable(detail, screen), screen.columns, 8, 10))));
  }
  return table.Render(0);
}

std::string LoopLines(const Annotation& annotation, const Screen& screen) {
  std::string text;
  for (const AnnotatedLoop& loop : annotation.loops) {
    text += Wrap(fmt::format("The loop at {:x} has {} of the instructions' time: {}.", loop.start,
                             Percent(loop.seconds, annotation.code_s), loop.description),
                 screen.columns, 0, 2);
  }
  return text;
}

std::string InstructionTable(const Annotation& annotation, bool full, const Screen& screen) {
  constexpr uint64_t kLongestWholeLoop = 200;
  const std::vector<AnnotatedInstruction>& instructions = annotation.instructions;
  if (instructions.empty()) return "";
  const auto loop_at = [&](uint64_t address) {
    const auto found = std::ranges::find_if(annotation.loops, [&](const AnnotatedLoop& loop) {
      return loop.start <= address && address < loop.end;
    });
    return found == annotation.loops.end() ? nullptr : &*found;
  };
  double all_s = 0;
  for (const AnnotatedInstruction& one : instructions) all_s += one.sums.seconds();
  std::vector<bool> wanted;
  for (const AnnotatedInstruction& one : instructions) {
    const AnnotatedLoop* loop = loop_at(one.address);
    wanted.push_back(full || one.sums.polls() || one.sums.seconds() > 0.02 * all_s ||
                     (loop != nullptr && loop->end - loop->start <= kLongestWholeLoop));
  }
  const std::vector<bool> shown = WithContext(wanted, 1, 2);
  Table table = TableWithText("rrrrrl", screen);
  const bool has_lines = !annotation.lines.empty();
  table.Add({"ADDRESS", has_lines ? "LINE" : "", "SAMPLES", "CPU", "", "", "INSTRUCTION"});
  for (size_t i = 0; i < instructions.size(); ++i) {
    const AnnotatedInstruction& one = instructions[i];
    if (!shown[i]) continue;
    if (i > 0 && (!shown[i - 1] || instructions[i - 1].end != one.address)) table.Add({"..."});
    const spind::v1::CodeSpot& sums = one.sums;
    const bool sampled = sums.samples() > 0;
    const bool spins = sums.polls() || (sampled && sums.spin_s() > sums.seconds() / 2);
    table.Add({fmt::format("{:x}", one.address), sums.line() > 0 ? std::to_string(sums.line()) : "",
               sampled ? Count(sums.samples()) : "", Amount(sums.seconds()),
               sampled ? Percent(sums.seconds(), all_s) : "",
               spins                             ? "spin"
               : loop_at(one.address) != nullptr ? "loop"
                                                 : "",
               one.text + (sums.callee().empty() ? "" : "  ; " + spind::ShortName(sums.callee()))});
  }
  const bool folds = std::ranges::count(shown, false) > 0;
  return table.Render(0) + (folds ? fmt::format("Of {}; --full lists all.\n",
                                                Plural(instructions.size(), "instruction"))
                                  : "");
}

Json LedgerJson(const spind::v1::Ledger& time) {
  Json ledger;
  for (size_t i = 0; i < kStates.size(); ++i)
    ledger[fmt::format("{}_s", NameOf(kStates[i]))] = ByState(time)[i];
  return ledger;
}

}  // namespace

std::string ListingOf(const Annotation& annotation, bool full, const Screen& screen) {
  const spind::v1::Frame& function = annotation.function;
  const std::string_view home =
      spind::IsPython(function) ? function.file() : spind::LibraryTitle(function.library());
  spind::v1::Frame named = function;
  named.clear_file();
  const std::string heading =
      Wrap(Printable(fmt::format("{}, in {}", spind::WholeLabel(named),
                                 home.empty() ? "the kernel" : home),
                     screen),
           screen.columns, 0, 2) +
      Wrap(Printable(
               fmt::format("{} with its callees: {}. Its own time is {}.",
                           Duration(TotalSeconds(annotation.time)), StatesText(annotation.time),
                           Duration(TotalSeconds(annotation.own))),
               screen),
           screen.columns, 2, 2);
  return Paragraphs({heading, LineTable(annotation, full, screen), LoopLines(annotation, screen),
                     InstructionTable(annotation, full, screen), Notes(annotation.notes, screen)});
}

std::string ListingJson(const Annotation& annotation) {
  Json json = {{"function", annotation.function.name()},
               {"library", annotation.function.library()},
               {"time", LedgerJson(annotation.time)},
               {"own", LedgerJson(annotation.own)},
               {"lines", Json::array()},
               {"loops", Json::array()},
               {"instructions", Json::array()},
               {"notes", annotation.notes}};
  for (const AnnotatedLine& line : annotation.lines)
    json["lines"].push_back({{"file", line.file},
                             {"line", line.number},
                             {"text", line.text},
                             {"time", LedgerJson(line.time)},
                             {"own", LedgerJson(line.own)},
                             {"details", line.details}});
  for (const AnnotatedLoop& loop : annotation.loops)
    json["loops"].push_back({{"start", loop.start},
                             {"end", loop.end},
                             {"seconds", loop.seconds},
                             {"spins", loop.spins},
                             {"scalar", loop.bits == kScalar},
                             {"vector_bits", loop.bits > kScalar ? loop.bits : 0}});
  for (const AnnotatedInstruction& one : annotation.instructions)
    json["instructions"].push_back({{"address", one.address},
                                    {"text", one.text},
                                    {"line", one.sums.line()},
                                    {"samples", one.sums.samples()},
                                    {"seconds", one.sums.seconds()},
                                    {"own_s", one.sums.own_s()},
                                    {"spin_s", one.sums.spin_s()},
                                    {"polls", one.sums.polls()},
                                    {"callee", one.sums.callee()}});
  return json.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace spinctl
