#include <fmt/format.h>

#include <cmath>

#include "client/views/comparison.h"
#include "client/views/findings.h"
#include "client/views/table.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;
using Changes = google::protobuf::RepeatedPtrField<v1::Change>;

constexpr int kMostNamed = 3;  // of the differences, in the verdict

void AddChange(Table& table, const v1::Change& change, const std::string& name) {
  table.Add(
      {Duration(change.a_s()), Duration(change.b_s()),
       change.noise() ? "noise" : (change.change_s() > 0 ? "+" : "") + Duration(change.change_s()),
       name});
}

// A change that is only noise is listed only if its entry takes at least `least_s`.
void AddSection(Table& table, const std::string& title, const Changes& changes, int max_rows,
                double least_s, const std::function<std::string(const v1::Change&)>& name) {
  int rows = 0;
  for (const v1::Change& change : changes) {
    if (rows == max_rows || change.stands_by() ||
        (change.noise() && std::max(change.a_s(), change.b_s()) < least_s))
      continue;
    if (rows++ == 0) table.AddHeading(title);
    AddChange(table, change, name(change));
    const bool of_pool = change.a_count() + change.b_count() > 0;
    if (!change.why().empty() && (of_pool || !change.noise()) && change.why() != "work")
      table.Add({"", "", "", "  " + change.why()});
  }
}

std::string DescribeWall(const v1::Diff& diff) {
  const v1::Change& wall = diff.wall();
  if (wall.noise()) return "B takes as long as A, within noise.";
  std::string text = fmt::format("B takes {} {} than A", Duration(std::abs(wall.change_s())),
                                 wall.change_s() > 0 ? "longer" : "less");
  for (const v1::Change& line : diff.path().empty() ? diff.lines() : diff.path()) {
    if (line.noise() || line.stands_by() || line.change_s() * wall.change_s() <= 0) continue;
    return text + fmt::format(", and the largest change is {} in {}.",
                              Duration(std::abs(line.change_s())), line.name());
  }
  return text + ".";
}

std::string DescribeDifferences(const v1::Diff& diff) {
  std::vector<std::string> named;
  for (const v1::Difference& one : diff.differences()) {
    if (std::ssize(named) < kMostNamed)
      named.push_back(fmt::format("{}, from {} to {}", one.name(), one.a(), one.b()));
  }
  if (named.empty()) return "";
  const auto more = diff.differences_size() - std::ssize(named);
  return fmt::format(" What differed: {}{}.", fmt::join(named, "; "),
                     more > 0 ? fmt::format("; and {} more", more) : "");
}

std::string DescribePools(const v1::Diff& diff) {
  double a_s = 0;
  double b_s = 0;
  bool moved = false;
  for (const v1::Change& pool : diff.pools()) {
    a_s += pool.a_s();
    b_s += pool.b_s();
    moved = moved || !pool.noise();
  }
  if (a_s + b_s <= 0.01 * (diff.wall().a_s() + diff.wall().b_s())) return "";
  const std::string spin =
      moved ? fmt::format(" Spin goes from {} of CPU time to {}", Duration(a_s), Duration(b_s))
            : fmt::format(" Spin is about {} of CPU time in both", Duration(b_s));
  if (diff.wall().noise()) return spin + ".";
  const bool costs = std::abs(diff.pools_wall_s()) > 0.01 * std::abs(diff.wall().change_s());
  return spin + fmt::format("; idle pools account for {} of the change in wall time.",
                            costs ? Duration(std::abs(diff.pools_wall_s())) : "none");
}

std::string DescribeFindings(std::string_view side,
                             const google::protobuf::RepeatedPtrField<v1::Finding>& findings,
                             double wall_s, const Screen& screen) {
  std::string text;
  for (const v1::Finding& finding : findings)
    text += Wrap(Printable(fmt::format("{}  {}", side, Verdict(finding, wall_s)), screen),
                 screen.columns, 2, 5);
  return text;
}

}  // namespace

std::string ShortNameOf(const v1::Change& change) {
  const std::string& name = change.name();
  const size_t file = name.ends_with(')') ? std::min(name.rfind(" ("), name.size()) : name.size();
  return spind::ShortName(name.substr(0, file)) + name.substr(file);
}

std::string DiffVerdict(const v1::Diff& diff) {
  return DescribeWall(diff) + DescribeDifferences(diff) + DescribePools(diff);
}

std::string DiffView(const v1::Diff& diff, const Screen& screen) {
  std::string commands;
  for (const auto& [side, job, command] : {std::tuple("A  ", diff.job_a(), diff.command_a()),
                                           {"B  ", diff.job_b(), diff.command_b()}}) {
    const std::string title = job.empty() ? command : fmt::format("Job {}: {}", job, command);
    commands += Clip(side + Printable(title, screen), screen.columns, screen) + "\n";
  }
  Table rest("lff", screen);
  rest.AddHeading("What else differed");
  for (int i = kMostNamed; i < diff.differences_size(); ++i)
    rest.Add({diff.differences(i).name(), diff.differences(i).a(), diff.differences(i).b()});

  const double large_s = std::max(diff.wall().a_s(), diff.wall().b_s()) / 10;
  Table table("rrrf", screen);
  table.Add({"A", "B", "CHANGE", ""});
  AddChange(table, diff.wall(), "wall");
  for (const v1::Change& state : diff.active_time()) AddChange(table, state, state.name());
  AddSection(table, "Where the wall time went", diff.path(), 3, large_s,
             [](const v1::Change& one) { return one.name(); });
  AddSection(table, "Lines", diff.lines(), diff.path().empty() ? 4 : 2, large_s, ShortNameOf);
  AddSection(table, "Spin", diff.pools(), 3, large_s / 10, [](const v1::Change& pool) {
    const bool has_workers = pool.a_count() + pool.b_count() > 0;
    return std::string(FileName(pool.name())) +
           (has_workers ? fmt::format(", {} to {} workers", pool.a_count(), pool.b_count()) : "");
  });
  AddSection(table, "BLAS and LAPACK", diff.calls(), 3, large_s, [](const v1::Change& call) {
    if (call.lower_bound()) return call.name() + ", with calls that were not counted";
    return fmt::format("{}, {}{} to {} calls", call.name(), call.estimated() ? "about " : "",
                       Count(call.a_count()), Count(call.b_count()));
  });
  AddSection(table, "Work", diff.functions(), diff.path().empty() ? 3 : 2, large_s, ShortNameOf);
  const std::string findings = DescribeFindings("A", diff.findings_a(), diff.wall().a_s(), screen) +
                               DescribeFindings("B", diff.findings_b(), diff.wall().b_s(), screen);
  return Paragraphs({commands,
                     Wrap(Printable(DiffVerdict(diff), screen), std::min(screen.columns, 80), 0, 0),
                     table.Render() + (diff.differences_size() > kMostNamed ? rest.Render() : "") +
                         (findings.empty() ? "" : "Findings\n" + findings)});
}

}  // namespace spinctl
