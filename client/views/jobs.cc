#include "client/views/jobs.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "client/views/caveats.h"
#include "client/views/nodes.h"
#include "client/views/table.h"

namespace spinctl {
namespace {

std::string EndOfJob(const spind::v1::JobSummary& summary) {
  if (summary.job().running()) return "running";
  const auto end = static_cast<std::time_t>(std::clamp(summary.end_unix_s(), 0.0, 1e11));
  const bool recent = std::time(nullptr) - end < 20 * 3600;
  return fmt::format(fmt::runtime(recent ? "{:%H:%M}" : "{:%b %d}"), fmt::localtime(end));
}

}  // namespace

std::string JobsView(const spind::v1::JobList& list, bool all, const Screen& screen) {
  constexpr int kRows = 18;
  const std::string notes = Notes(NodeCaveats(list.nodes()), screen);
  if (list.jobs().empty())
    return "No job of Slurm, PBS or LSF that you may see is running or saved.\n" + notes;
  Table table("lllrrrlf", screen);
  table.Add({"JOB", "USER", "ENDED", "CPU", "SPIN", "", "FINDING", "COMMAND"});
  const int shown = all ? list.jobs_size() : std::min(kRows, list.jobs_size());
  for (int i = 0; i < shown; ++i) {
    const spind::v1::JobSummary& summary = list.jobs(i);
    const spind::v1::Job& job = summary.job();
    const double cpu_s = CpuSeconds(summary.time());
    table.Add({job.id(), job.user().empty() ? std::to_string(job.uid()) : job.user(),
               EndOfJob(summary), Duration(cpu_s), Duration(summary.time().spin_s()),
               Percent(summary.time().spin_s(), cpu_s),
               summary.findings().empty() ? "" : summary.findings(0).id(), summary.command()});
  }
  std::string text = table.Render(0);
  if (shown < list.jobs_size())
    text += fmt::format("and {} more; --all lists them\n", Count(list.jobs_size() - shown));
  if (list.more() > 0)
    text += fmt::format("{} with less spin were not sent; narrow the list with --since or --user\n",
                        Count(list.more()));
  return text + notes;
}

}  // namespace spinctl
