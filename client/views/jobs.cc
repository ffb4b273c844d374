#include "client/views/jobs.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "absl/strings/ascii.h"
#include "client/views/caveats.h"
#include "client/views/findings.h"
#include "client/views/nodes.h"
#include "client/views/table.h"
#include "lib/profile/jobs.h"
#include "lib/profile/sums.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

// Hours would show short jobs as zeros.
class CoreTime {
 public:
  explicit CoreTime(double largest_s) : in_hours_(largest_s >= 3600) {}

  const char* unit() const { return in_hours_ ? "core-hours" : "core-seconds"; }
  std::string operator()(double seconds) const {
    const double amount = in_hours_ ? seconds / 3600 : seconds;
    if (amount >= 99.95 || amount == 0) return Count(std::llround(amount));
    return fmt::format("{:.{}f}", amount, amount < 0.995 ? 2 : 1);
  }

 private:
  bool in_hours_;
};

std::string Moment(double unix_s, bool with_both) {
  const auto time = static_cast<std::time_t>(std::clamp(unix_s, 0.0, 1e11));
  const bool recent = std::time(nullptr) - time < 20 * 3600;
  return fmt::format(fmt::runtime(with_both ? "{:%b %d %H:%M}"
                                  : recent  ? "{:%H:%M}"
                                            : "{:%b %d}"),
                     fmt::localtime(time));
}

Cells Joined(Cells first, const Cells& figures, const Cells& last) {
  first.insert(first.end(), figures.begin(), figures.end());
  first.insert(first.end(), last.begin(), last.end());
  return first;
}

Cells FiguresOfAllocation(const v1::Allocation& allocation, const CoreTime& amount) {
  const double whole_s = allocation.given_s();
  if (whole_s == 0) return {amount(allocation.recoverable_s()), "?", "?", "?", "?"};
  return {amount(allocation.recoverable_s()),
          amount(whole_s) + (allocation.unknown_nodes() > 0 ? "+" : ""),
          Percent(allocation.work_s(), whole_s), Percent(allocation.spin_s(), whole_s),
          Percent(allocation.idle_s(), whole_s)};
}

Cells FigureTitles() { return {"TO WIN", "GIVEN", "WORK", "SPIN", "IDLE"}; }

std::string JobRows(const v1::JobList& list, int rows, const CoreTime& amount,
                    const Screen& screen) {
  Table table("lflrrrrrlf", screen);
  table.Add(Joined({"JOB", "USER", "ENDED"}, FigureTitles(), {"FINDING", "NAME"}));
  for (int i = 0; i < rows; ++i) {
    const v1::JobSummary& summary = list.jobs(i);
    const v1::Job& job = summary.job();
    table.Add(
        Joined({spind::QueueIdOf(job), job.user().empty() ? std::to_string(job.uid()) : job.user(),
                job.running() ? "running" : Moment(summary.end_unix_s(), false)},
               FiguresOfAllocation(summary.allocation(), amount),
               {summary.findings().empty() ? "" : summary.findings(0).id(),
                job.name().empty() ? summary.command() : job.name()}));
  }
  return table.Render(0);
}

std::string GroupRows(const v1::JobList& list, const std::string& by, int rows,
                      const CoreTime& amount, const Screen& screen) {
  Table table("frrrrrrl", screen);
  table.Add(Joined({absl::AsciiStrToUpper(by), "JOBS"}, FigureTitles(), {"LARGEST FINDING"}));
  for (int i = 0; i < rows; ++i) {
    const v1::JobGroup& group = list.groups(i);
    table.Add(Joined({group.key().empty() ? "(unknown)" : group.key(), Count(group.jobs())},
                     FiguresOfAllocation(group.allocation(), amount), {group.finding().id()}));
  }
  return table.Render(0);
}

// A cure is a sentence of its own, since a setting and a path must not be cut short.
std::string CureRows(const v1::JobList& list, int rows, const CoreTime& amount,
                     const Screen& screen) {
  std::string text;
  for (int i = 0; i < rows; ++i) {
    const v1::JobGroup& group = list.groups(i);
    const v1::Finding& finding = group.finding();
    const auto worst = std::ranges::max_element(list.jobs(), {}, [&](const v1::JobSummary& job) {
      const auto same = std::ranges::find(job.findings(), finding.id(), &v1::Finding::id);
      return same == job.findings().end() ? 0 : same->recoverable_s();
    });
    const std::string saving =
        fmt::format("would save {} {} in {}", amount(finding.recoverable_s()), amount.unit(),
                    Plural(group.jobs(), "job"));
    const std::string sentence =
        finding.env().empty()
            ? fmt::format("{}: a cure {}. `spinctl report --job {}` has one.", group.key(), saving,
                          spind::QueueIdOf(worst->job()))
            : fmt::format("{}: {}{} {}.", group.key(), fmt::join(Assignments(finding.env()), " "),
                          finding.library().empty() ? "" : ", for " + finding.library() + ",",
                          saving);
    text +=
        Wrap(Printable(sentence, screen), screen.IsTerminal() ? screen.columns : INT16_MAX, 0, 2);
  }
  return text;
}

std::string Total(const v1::JobList& list, const v1::Allocation& sum, double since_s,
                  const CoreTime& amount, const Screen& screen) {
  const auto now_s = static_cast<double>(std::time(nullptr));
  const std::string sentence =
      fmt::format("{}{} had {} {}: {} worked, {} spun and {} idle. About {} could be won back.",
                  Plural(list.jobs_size(), "job"),
                  since_s > 0 ? " since " + Moment(now_s - since_s + 1, true) : "",
                  amount(sum.given_s()), amount.unit(), amount(sum.work_s()), amount(sum.spin_s()),
                  amount(sum.idle_s()), amount(sum.recoverable_s()));
  return Wrap(sentence, std::min(screen.columns, 80), 0, 0) + "\n";
}

Cells CaveatsOf(const v1::JobList& list) {
  Cells sentences = NodeCaveats(list.nodes());
  uint64_t partial = 0;
  uint64_t unmeasured = 0;
  for (const v1::JobSummary& job : list.jobs()) {
    partial += job.allocation().unknown_nodes() > 0 ? 1 : 0;
    unmeasured += job.allocation().cpus() == 0 ? 1 : 0;
  }
  if (partial > 0)
    sentences.push_back(
        fmt::format("{} also had nodes that are not counted here (+). Ask all nodes, with --host.",
                    Plural(partial, "job")));
  if (unmeasured > 0)
    sentences.push_back(
        fmt::format("What was given to {} is unknown, since an earlier release saw them.",
                    Plural(unmeasured, "job")));
  if (list.more() > 0)
    sentences.push_back(
        fmt::format("{} with less to win were not sent, and are in no total. Narrow the list with "
                    "--since or --user.",
                    Count(list.more())));
  return sentences;
}

}  // namespace

std::string JobsView(const v1::JobList& list, const JobsOptions& options, const Screen& screen) {
  const std::string notes = Notes(CaveatsOf(list), screen);
  if (list.jobs().empty())
    return fmt::format("No job of Slurm, PBS or LSF that you may see {}.\n{}",
                       options.since_s > 0 ? "ran in that time" : "is running or saved", notes);
  v1::Allocation sum;
  for (const v1::JobSummary& job : list.jobs()) spind::Add(sum, job.allocation());
  const CoreTime amount(std::max(sum.given_s(), sum.work_s()));
  const bool cures = options.by == "finding";
  const int count = options.by.empty() ? list.jobs_size() : list.groups_size();
  const int rows = options.all ? count : std::min(cures ? 8 : 16, count);
  std::string text = Total(list, sum, options.since_s, amount, screen);
  text += options.by.empty() ? JobRows(list, rows, amount, screen)
          : cures            ? CureRows(list, rows, amount, screen)
                             : GroupRows(list, options.by, rows, amount, screen);
  if (count == 0) text += "None of the faults that we look for was found.\n";
  if (rows < count) text += fmt::format("and {} more; --all lists them\n", Count(count - rows));
  return text + notes;
}

std::string AllocationText(const v1::Allocation& allocation) {
  if (allocation.given_s() <= 0) return "";
  const CoreTime amount(allocation.given_s());
  std::string text = fmt::format("{} {} on {}", amount(allocation.given_s()), amount.unit(),
                                 Plural(allocation.cpus(), "CPU"));
  if (allocation.unknown_nodes() > 0)
    text += fmt::format(", without {}", Plural(allocation.unknown_nodes(), "node"));
  if (allocation.recoverable_s() > 0)
    text += fmt::format("; about {} could be won back",
                        Percent(allocation.recoverable_s(), allocation.given_s()));
  return text;
}

std::string StepTable(const Profile& profile, int max_rows, const Screen& screen) {
  constexpr double kShareOfScript = 0.05;
  std::vector<const v1::JobStep*> steps;
  for (const v1::JobStep& step : profile.steps()) {
    if (absl::ascii_isdigit(step.step()[0]) ||
        CpuSeconds(step.time()) > std::max(0.1, kShareOfScript * CpuSeconds(profile.time())))
      steps.push_back(&step);
  }
  if (steps.size() < 2) return "";
  const size_t count = steps.size();
  const auto wall = [](const v1::JobStep* step) { return step->end_s() - step->start_s(); };
  std::ranges::stable_sort(steps, std::greater(), wall);
  steps.resize(std::min<size_t>(count, std::max(2, max_rows)));
  std::ranges::stable_sort(steps, {}, &v1::JobStep::start_s);
  Table table("lrrrf", screen);
  for (const v1::JobStep* step : steps) {
    table.Add({step->step(), Duration(wall(step)) + " wall",
               Duration(step->time().work_s()) + " work", Duration(step->time().spin_s()) + " spin",
               step->command()});
  }
  return fmt::format(
      "{} (--step reports on one)\n{}",
      steps.size() < count ? fmt::format("The longest of {} steps", Count(count)) : "Steps",
      table.Render());
}

}  // namespace spinctl
