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

std::string Quoted(const std::string& word) {
  const auto plain = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 ||
           std::string_view("_-+./:,=").find(c) != std::string_view::npos;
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
  if (in_full) text += Wrap(Printable(EvidenceOf(finding), screen), width, 2, 2);
  if (!finding.env().empty())
    text += Labelled("Try:", fmt::format("{}", fmt::join(Assignments(finding.env()), " ")), screen);
  // A change refers to the evidence, so the two are cut together.
  if (!finding.change().empty() && in_full)
    text += Labelled(finding.env().empty() ? "Change:" : "", finding.change(), screen);
  if (!in_full && finding.env().empty()) text += "  `spinctl report --full` says what to change.\n";
  return text;
}

}  // namespace

std::string EvidenceOf(const v1::Finding& finding) {
  if (finding.id() == spind::kStuck) return finding.evidence();
  return fmt::format("{} The {} is the cause.", finding.evidence(),
                     finding.owner() == "library"  ? "library"
                     : finding.owner() == "caller" ? "calling code"
                                                   : "launch");
}

std::vector<std::string> Assignments(const google::protobuf::Map<std::string, std::string>& env) {
  std::vector<std::string> words;
  for (const auto& [name, value] : env) words.push_back(Quoted(name) + "=" + Quoted(value));
  std::sort(words.begin(), words.end());
  return words;
}

std::string CommandLine(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + Quoted(word);
  return line;
}

std::string Lead(const Profile& profile) {
  std::vector<std::string> sentences = {spind::Warnings(profile), spind::WhereTimeWent(profile)};
  if (profile.diagnosed() && profile.findings().empty() && sentences[1].empty())
    sentences.emplace_back("None of the faults that we look for was found.");
  std::erase(sentences, "");
  return fmt::format("{}", fmt::join(sentences, " "));
}

std::string Diagnosis(const Profile& profile, int in_full, const Screen& screen, bool with_check) {
  const std::string lead = Lead(profile);
  std::string text =
      lead.empty()
          ? ""
          : Wrap(Printable(lead, screen),
                 screen.IsTerminal() ? std::min(screen.columns, 80) : screen.columns, 0, 0);
  if (profile.findings().empty()) {
    const bool spins = profile.time().spin_s() > kSpinWorthAWord * CpuSeconds(profile.time());
    return text + (lead.empty() || spins ? SpinVerdict(profile, screen) : "");
  }
  if (!screen.IsTerminal()) in_full = profile.findings_size();
  if (profile.findings(0).env().empty()) in_full = std::max(in_full, 1);
  bool settable = false;
  for (const v1::Finding& finding : profile.findings()) {
    text += DescribeFinding(finding, profile.wall_s(), in_full-- > 0, screen);
    settable = settable || !finding.env().empty();
  }
  if (!settable || !with_check) return text;
  // A clipped command could not be pasted. A rank, or one step of a job, cannot be run by itself.
  const bool given = !profile.started_as().empty();
  const std::string check = Printable(
      "  Check:  spinctl tune -- " + (given ? profile.started_as() : profile.command()), screen);
  const bool is_part =
      !given && (profile.has_job() || std::ranges::any_of(profile.processes(), [&](auto& one) {
                   return spind::IsTarget(profile, one) &&
                          (one.has_rank() || one.command() != profile.command());
                 }));
  return text +
         (WidthOf(check) <= screen.columns && !is_part
              ? check + "\n"
              : Labelled("Check:", "Put `spinctl tune --` before the command that starts the job.",
                         screen));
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
