#include "lib/profile/verdict.h"

#include <fmt/format.h>

#include "absl/strings/ascii.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/roles.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

constexpr double kMuch = 0.2;

std::string Failure(const v1::Profile& profile) {
  for (const v1::Process& process : profile.processes()) {
    if (!IsTarget(profile, process) || !process.exited()) continue;
    if (process.exit_signal() != 0)
      return fmt::format("The command was killed by {}. ", SignalName(process.exit_signal()));
    if (process.exit_status() != 0)
      return fmt::format("The command failed with status {}. ", process.exit_status());
  }
  return "";
}

// A finding that wastes much CPU time leads even if it costs no wall time, unless the job is mostly
// held up by a wait for one of its threads.
bool FindingLeads(const v1::Profile& profile) {
  if (profile.findings().empty()) return false;
  if (IsStuck(profile) || profile.path().parts().empty()) return true;
  const v1::Finding& first = profile.findings(0);
  const v1::PathPart& largest = profile.path().parts(0);
  const bool held_up =
      !largest.waits().empty() && largest.waits(0).seconds() > kMuch * profile.wall_s();
  const double cpu_share = first.cpu_s() / std::max(CpuSeconds(profile.time()), profile.wall_s());
  return std::max(first.wall_s(), held_up ? 0 : cpu_share * profile.wall_s()) >=
         largest.seconds() / 4;
}

}  // namespace

std::string Doing(const v1::PathPart& part, int callers) {
  const std::string place = PlaceOf(part, callers);
  const std::string at = place.empty() ? "" : " in " + place;
  switch (StateOf(part)) {
    case State::kWork:
      return fmt::format("{} works{}", part.who(), at);
    case State::kSpin:
      return fmt::format("{} spins{}", part.who(), at);
    case State::kRunqueue:
      return fmt::format("{} waits for a CPU", part.who());
    case State::kImport:
      return fmt::format("{} imports modules", part.who());
    case State::kBlocked:
      if (ReasonOf(part) == WaitReason::kSleep) return fmt::format("{} sleeps{}", part.who(), at);
      return fmt::format("{} waits ({}){}", part.who(), StateOfPart(part), at);
    default:
      return fmt::format("we do not know what {} does", part.who());
  }
}

std::string PlaceOf(const v1::PathPart& part, int callers) {
  std::string place;
  for (int i = std::max(0, part.callers_size() - callers); i < part.callers_size(); ++i)
    place += ShortName(part.callers(i).name()) + " > ";
  if (part.has_frame() && (IsNamed(part.frame()) || !part.has_callee()))
    place += Label(part.frame());
  if (part.has_callee())
    place += (place.empty() || place.ends_with(" > ") ? "" : ", in ") +
             Label(part.callee(), true, false);
  return place;
}

std::string StateOfPart(const v1::PathPart& part) {
  return WaitText(StateOf(part), ReasonOf(part), part.has_object() ? &part.object() : nullptr);
}

std::string Verdict(const v1::Finding& finding, double wall_s) {
  constexpr double kNoWallTime = 0.005;
  if (finding.id() == kStuck) return finding.subject() + ".";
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

std::string Warnings(const v1::Profile& profile) {
  std::string text = IsStuck(profile) || profile.has_job() ? "" : Failure(profile);
  const double cpu_s = CpuSeconds(profile.time());
  if (const double lost_s = profile.sampling().unclassified_s(); lost_s > kMuch * cpu_s)
    text += fmt::format("Much is unknown: {} of the CPU time may be work or spin. ",
                        Percent(lost_s, cpu_s));
  if (const v1::Path& path = profile.path();
      path.unknown_s() > kMuch * path.seconds() && profile.diagnosed())
    text += fmt::format("The path is unknown for {} of the wall time. ",
                        Percent(path.unknown_s(), path.seconds()));
  absl::StripTrailingAsciiWhitespace(&text);
  return text;
}

std::string WhereTimeWent(const v1::Profile& profile) {
  constexpr double kTooBrief = 0.01;
  const auto& parts = profile.path().parts();
  if (parts.empty() || FindingLeads(profile) || profile.wall_s() < kTooBrief) return "";
  const v1::PathPart& part = parts[0];
  const double all_s = profile.path().seconds();
  std::string text =
      fmt::format("{}or {} of the wall time, {}.",
                  part.seconds() < kMuch * all_s ? "No one place stands out. F" : "F",
                  Percent(part.seconds(), all_s), Doing(part));
  if (!part.waits().empty() && part.waits(0).seconds() > part.seconds() / 2 &&
      part.waits(0).has_frame()) {
    text += fmt::format(" Meanwhile {} waits for it in {}{}.", part.waits(0).who(),
                        Label(part.waits(0).frame()),
                        part.inferred_s() > part.seconds() / 2 ? " (inferred)" : "");
  }
  return text;
}

void AddVerdict(v1::Profile& profile) {
  std::string lead = WhereTimeWent(profile);
  if (lead.empty() && !profile.findings().empty()) {
    const v1::Finding& first = profile.findings(0);
    lead = fmt::format("{} {}", Verdict(first, profile.wall_s()), first.evidence());
  }
  const std::string warnings = Warnings(profile);
  profile.set_verdict(warnings + (warnings.empty() || lead.empty() ? "" : " ") + lead);
}

}  // namespace spind
