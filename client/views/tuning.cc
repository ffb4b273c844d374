#include <fmt/format.h>

#include "client/views/comparison.h"
#include "client/views/findings.h"
#include "client/views/table.h"

namespace spinctl {
namespace {

void AddEstimate(Table& table, const char* name, const spind::v1::Estimate& change, double base_s) {
  const auto percent = [&](double seconds) {
    return fmt::format("{:+.0f}%", 100 * seconds / base_s);
  };
  table.Add({name, Duration(base_s), "->", Duration(base_s + change.mean_s()),
             percent(change.mean_s()),
             fmt::format("(95%: {} to {})", percent(change.low_s()), percent(change.high_s()))});
}

}  // namespace

std::string TuningView(const spind::v1::Tuning& tuning, const Screen& screen) {
  const auto wrap = [&](const std::string& text, int indent) {
    return Wrap(Printable(text, screen), screen.columns, indent, 2);
  };
  std::string trials;
  for (const spind::v1::Trial& trial : tuning.trials()) {
    const bool won = trial.fresh() && trial.accepted();
    trials += wrap(
        fmt::format("{} ({}): {}", fmt::join(Assignments(trial.env()), " "),
                    trial.origin() == "advice" ? fmt::format("{}", fmt::join(trial.ids(), ", "))
                                               : trial.origin(),
                    won ? fmt::format("helps, confirmed in {} fresh runs", trial.runs())
                    : trial.accepted() ? "helps, but was not confirmed"
                                       : trial.verdict()),
        0);
    if (!trial.has_wall_change() || (!trial.fresh() && !trial.accepted())) continue;
    Table table("lrlrrl", screen);
    AddEstimate(table, "wall", trial.wall_change(), tuning.wall_s());
    AddEstimate(table, "CPU", trial.cpu_change(), tuning.cpu_s());
    trials += table.Render();
  }
  std::string changes;
  for (const spind::v1::Finding& finding : tuning.findings()) {
    if (finding.env().empty())
      changes +=
          wrap(fmt::format("{} has no setting to try. {}", finding.subject(), finding.change()), 0);
  }
  std::string exports;
  for (const std::string& assignment : Assignments(tuning.env()))
    exports += "export " + Printable(assignment, screen) + "\n";
  if (exports.empty())
    exports = tuning.trials().empty() ? "We know no setting to try.\n"
                                      : "None of these settings was shown to help.\n";
  if (tuning.out_of_time())
    trials += wrap(fmt::format("The budget of {} ran out. --budget sets a longer one.",
                               Duration(tuning.budget_s())),
                   0);
  return Paragraphs({trials, changes, exports});
}

}  // namespace spinctl
