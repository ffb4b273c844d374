#include "client/views/findings.h"

#include <fmt/format.h>

#include <map>

#include "absl/strings/str_replace.h"
#include "client/views/table.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

constexpr int kLabelColumns = 10;
constexpr double kSpinWorthAWord = 0.05;
constexpr double kTooMuchUnclassified = 0.2;

std::string Quoted(const std::string& word) {
  const auto plain = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 ||
           std::string_view("_-+./:,").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), plain)) return word;
  return "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

std::string Labelled(std::string_view label, const std::string& text, const Screen& screen) {
  return fmt::format("  {:{}}", label, kLabelColumns - 2) +
         Wrap(Printable(text, screen), std::min(screen.columns, 80), kLabelColumns, kLabelColumns)
             .substr(kLabelColumns);
}

std::string DescribeFinding(const v1::Finding& finding, double wall_s, bool in_full,
                            const Screen& screen) {
  const int width = std::min(screen.columns, 80);
  std::string text = Wrap(Printable(Verdict(finding, wall_s), screen), width, 0, 2);
  if (in_full)
    text += Wrap(Printable(fmt::format("{} {}", finding.evidence(), Whose(finding)), screen), width,
                 2, 2);
  if (!finding.env().empty())
    text += Labelled("Try:", fmt::format("{}", fmt::join(Assignments(finding.env()), " ")), screen);
  if (!finding.change().empty() && (in_full || finding.env().empty()))
    text += Labelled(finding.env().empty() ? "Change:" : "", finding.change(), screen);
  return text;
}

}  // namespace

std::string_view Whose(const v1::Finding& finding) {
  if (finding.owner() == "library") return "The library is the cause.";
  return finding.owner() == "caller" ? "The calling code is the cause."
                                     : "The launch is the cause.";
}

std::string Verdict(const v1::Finding& finding, double wall_s) {
  constexpr double kNoWallTime = 0.005;
  const double cpu_s = finding.cpu_s();
  return fmt::format(
      "{} wastes {} and costs {} wall time.", finding.subject(),
      cpu_s > 0 ? fmt::format("{:.{}f} CPU-seconds", cpu_s,
                              cpu_s < 0.0995  ? 3
                              : cpu_s < 9.995 ? 2
                                              : 0)
                : "no CPU",
      finding.wall_s() > kNoWallTime * wall_s ? Duration(finding.wall_s()) + " of" : "no");
}

std::vector<std::string> Assignments(const google::protobuf::Map<std::string, std::string>& env) {
  std::vector<std::string> words;
  for (const auto& [name, value] : env) words.push_back(Quoted(name) + "=" + Quoted(value));
  std::sort(words.begin(), words.end());
  return words;
}

std::string Diagnosis(const Profile& profile, int in_full, const Screen& screen, bool with_check) {
  if (!profile.diagnosed()) return SpinVerdict(profile, screen);
  if (profile.findings().empty()) {
    const v1::Ledger& time = profile.time();
    const double unclassified_s = profile.sampling().unclassified_s();
    if (unclassified_s > kTooMuchUnclassified * CpuSeconds(time)) {
      return fmt::format("There is no verdict: {} of the CPU time may be work or spin.\n",
                         Percent(unclassified_s, CpuSeconds(time)));
    }
    if (time.spin_s() < kSpinWorthAWord * CpuSeconds(time))
      return "Nothing is wasted that we can find, and no setting will help.\n";
    return SpinVerdict(profile, screen) +
           (time.runqueue_s() > time.spin_s() / 2 && !profile.spin().empty() &&
                    KindOf(profile.spin(0)) != SpinKind::kIdle
                ? "No setting will help: threads that had no CPU kept the others waiting.\n"
                : "No setting will help: these waits are too short or too few to sleep through.\n");
  }
  std::string text;
  bool settable = false;
  for (const v1::Finding& finding : profile.findings()) {
    text += DescribeFinding(finding, profile.wall_s(), in_full-- > 0, screen);
    settable = settable || !finding.env().empty();
  }
  if (!settable || !with_check) return text;
  // A clipped command could not be pasted, so a long one becomes a placeholder.
  const std::string check = Printable("  Check:  spinctl tune -- " + profile.command(), screen);
  return text + (WidthOf(check) <= screen.columns ? check : "  Check:  spinctl tune -- COMMAND") +
         "\n";
}

std::string RuntimeTable(const Profile& profile, int max_rows, const Screen& screen) {
  std::map<std::pair<double, std::string_view>, std::pair<const v1::Runtime*, uint64_t>> copies;
  for (const v1::Runtime& runtime : profile.runtimes()) {
    auto& [first, count] = copies[{-static_cast<double>(runtime.threads()), runtime.library()}];
    if (count++ == 0) first = &runtime;
  }
  if (copies.empty() || max_rows <= 0) return "";
  Table table("lllf", screen);
  int rows = 0;
  for (const auto& [key, copy] : copies) {
    if (rows++ == max_rows) break;
    const auto& [runtime, count] = copy;
    table.Add(
        {fmt::format("{} {}", RuntimeTitle(runtime->name()), runtime->version()),
         runtime->threading(),
         (count > 1 ? fmt::format("{} x ", count) : "") + Plural(runtime->threads(), "thread"),
         runtime->settings().empty()
             ? std::string(FileName(runtime->library()))
             : fmt::format("{}", fmt::join(Assignments(runtime->settings()), " "))});
  }
  const auto more = std::ssize(copies) - max_rows;
  return fmt::format("Runtimes{}\n{}", more > 0 ? fmt::format(" (--json has {} more)", more) : "",
                     table.Render());
}

}  // namespace spinctl
