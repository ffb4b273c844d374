#include "client/views/caveats.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "client/views/call_gaps.h"
#include "client/views/nodes.h"
#include "client/views/timed.h"
#include "lib/profile/landmarks.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

constexpr double kTracingShareWorthANote = 0.02;
constexpr double kTracingWorthANoteS = 0.001;
constexpr double kShareWorthANote = 0.02;
constexpr double kMarginWorthANote = 0.04;
constexpr size_t kMaxLibraryNotes = 3;

// Half the 95% interval of the spin share, kept from vanishing at 0 and 1 (Agresti and Coull).
double MarginOfSpin(const Profile& profile) {
  const auto samples = static_cast<double>(profile.sampling().samples());
  const double share =
      (samples * profile.time().spin_s() / CpuSeconds(profile.time()) + 2) / (samples + 4);
  return 1.96 * std::sqrt(share * (1 - share) / (samples + 4));
}

std::vector<std::string> PythonCaveats(const Profile& profile) {
  for (const v1::Process& process : profile.processes()) {
    if (process.python_error().empty()) continue;
    return {fmt::format("Process {} (Python {}) has native frames only: {}.", process.pid(),
                        process.python(), process.python_error())};
  }
  return {};
}

// Says how to get the names of the library that lacks most.
void AddMissingNames(const Profile& profile, std::vector<std::string>& sentences) {
  const auto worst = std::ranges::max_element(profile.libraries(), {}, &v1::Library::unnamed_s);
  if (worst == profile.libraries().end() || !spind::LacksManyNames(*worst, profile)) return;
  const std::string share = Percent(worst->unnamed_s(), profile.time().work_s());
  if (worst->path() == spind::kJitLibrary) {
    sentences.push_back(fmt::format("{} of the work is in JIT code that has no names. {}", share,
                                    worst->setting().empty()
                                        ? "Have its runtime write a perf map or a jitdump file."
                                        : fmt::format("For names, use {}.", worst->setting())));
    return;
  }
  sentences.push_back(fmt::format(
      "{} of the work is in {}, which is stripped. For names, {}.", share, FileName(worst->path()),
      worst->package().empty()
          ? "build it with -g and no -s, or see `spinctl symbolize --help`"
          : fmt::format("install the debug symbols of {}, or see `spinctl symbolize --help`",
                        worst->package())));
}

void AddUnsampled(const Profile& profile, std::vector<std::string>& sentences) {
  if (profile.unsampled_s() <= kShareWorthANote * CpuSeconds(profile.time())) return;
  bool estimated = false;
  for (const v1::Process& process : profile.processes()) {
    for (const v1::Thread& thread : process.threads())
      estimated = estimated || (thread.unsampled_s() > 0 && thread.time().spin_s() > 0);
  }
  sentences.push_back(fmt::format(
      estimated ? fmt::runtime("No sample hit {} of CPU time, in brief threads. Its split into "
                               "work and spin is estimated from similar threads.")
                : fmt::runtime("{} of CPU time, in threads that no sample hit, counts as work."),
      Duration(profile.unsampled_s())));
}

void AddNotes(const Profile& profile, std::vector<std::string>& sentences) {
  if (profile.job().start_unseen())
    sentences.emplace_back("The job is older than the daemon, so its start is missing.");
  if (const std::string& missing = profile.mpi().missing_ranks(); !missing.empty())
    sentences.push_back(
        fmt::format("Missing ranks: {}. Waits may be for them. Give all the job's nodes with "
                    "--host, or all its files.",
                    missing));
  if (profile.mpi().mixed())
    sentences.emplace_back(
        "Several MPI launches ran at once, and their ranks are mixed. Ask about one, with --pid.");
  for (std::string& sentence : NodeCaveats(profile.nodes()))
    sentences.push_back(std::move(sentence));
  sentences.insert(sentences.end(), profile.notes().begin(), profile.notes().end());
}

}  // namespace

std::string DescribeLost(const v1::Lost& lost) {
  std::vector<std::string> parts;
  for (const auto& [count, name] : {std::pair(lost.threads(), "thread"),
                                    {lost.events(), "process event"},
                                    {lost.samples(), "sample"},
                                    {lost.calls(), "BLAS call"},
                                    {lost.mappings(), "mapping"}}) {
    if (count > 0) parts.push_back(Plural(count, name));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::vector<std::string> CallCaveats(const Profile& profile, bool every_delay) {
  const CallGaps gaps(profile, every_delay);
  std::vector<std::string> sentences = TimedCaveats(profile);
  bool estimates = false;
  bool too_fast = false;
  bool bounds = false;
  for (const v1::Call& call : profile.calls()) {
    estimates = estimates || call.count() > call.counted();
    too_fast = too_fast || (call.estimated() && call.lower_bound());
    bounds = bounds || gaps.IsLowerBound(call);
  }
  if (estimates || too_fast) {
    sentences.push_back(
        fmt::format("Some calls came too fast to count without slowing the job.{}{}",
                    estimates ? " Counts marked ~ are estimates." : "",
                    too_fast ? " Counts marked + may be far too low." : ""));
  }
  if (std::string delay = gaps.DescribeDelay(); !delay.empty())
    sentences.push_back(std::move(delay));
  for (std::string& sentence : gaps.DescribeLibraries()) {
    if (sentences.size() < kMaxLibraryNotes || every_delay)
      sentences.push_back(std::move(sentence));
  }
  if (every_delay && bounds && !too_fast)
    sentences.emplace_back("Counts marked + are lower bounds.");
  if (const std::string lost = DescribeLost(profile.lost()); !lost.empty()) {
    sentences.push_back(
        fmt::format("The daemon could not keep up and lost {}, perhaps of this job.", lost));
  }
  AddNotes(profile, sentences);
  return sentences;
}

std::vector<std::string> StackCaveats(const Profile& profile) {
  std::vector<std::string> sentences = PythonCaveats(profile);
  AddMissingNames(profile, sentences);
  AddNotes(profile, sentences);
  return sentences;
}

std::vector<std::string> WorkloadCaveats(const Profile& profile) {
  std::vector<std::string> sentences;
  uint64_t folded = 0;
  for (const v1::Process& process : profile.processes()) {
    for (const v1::Thread& thread : process.threads()) folded += thread.folded();
  }
  if (folded > 0)
    sentences.push_back(fmt::format("{} are in every total, but were not kept one by one.",
                                    Plural(folded, "brief thread")));
  AddUnsampled(profile, sentences);
  if (profile.lost().threads() + profile.lost().events() > 0)
    sentences.push_back(
        fmt::format("The daemon lost {}, so totals may be short.", DescribeLost(profile.lost())));
  AddNotes(profile, sentences);
  return sentences;
}

std::vector<std::string> Caveats(const Profile& profile) {
  std::vector<std::string> sentences = PythonCaveats(profile);
  const double cpu_s = CpuSeconds(profile.time());
  if (profile.sampling().samples() > 0 && profile.time().spin_s() > 0 &&
      MarginOfSpin(profile) > kMarginWorthANote) {
    sentences.push_back(
        fmt::format("The share of spin rests on {}, so it is good to about {:.0f} points.",
                    Plural(profile.sampling().samples(), "sample"), 100 * MarginOfSpin(profile)));
  }
  if (profile.sampling().samples() > 0) AddUnsampled(profile, sentences);
  if (profile.sampling().unclassified_s() > kShareWorthANote * cpu_s) {
    sentences.push_back(
        fmt::format("{} of CPU time, in {}code that could not be read, counts as work.",
                    Duration(profile.sampling().unclassified_s()),
                    profile.lost().samples() > 0 ? "lost samples or in " : ""));
  }
  AddMissingNames(profile, sentences);
  if (const double tracing_s = profile.counters().tracing_s();
      tracing_s > std::max(kTracingWorthANoteS, kTracingShareWorthANote * cpu_s)) {
    sentences.push_back(fmt::format("spind's own probes and stacks took {}, {} of this CPU time.",
                                    Duration(tracing_s), Percent(tracing_s, cpu_s)));
  }
  const bool unknown = std::any_of(
      profile.processes().begin(), profile.processes().end(), [](const v1::Process& process) {
        return !process.probed().empty() && !process.settings_known() &&
               process.time().spin_s() > 0;
      });
  if (unknown && !profile.findings().empty())
    sentences.emplace_back(
        "A process ended before its settings were read. Advice assumes the defaults.");
  for (std::string& sentence : CallCaveats(profile, false))
    sentences.push_back(std::move(sentence));
  return sentences;
}

std::string Notes(const std::vector<std::string>& sentences, const Screen& screen) {
  std::string text;
  for (const std::string& sentence : sentences) {
    text += Wrap("Note: " + Printable(sentence, screen), std::min(screen.columns, 80), 0, 6);
  }
  return text;
}

}  // namespace spinctl
