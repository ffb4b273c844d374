#include "client/views/mpi.h"

#include <fmt/format.h>

#include "client/views/caveats.h"
#include "client/views/findings.h"
#include "client/views/nodes.h"
#include "client/views/table.h"
#include "lib/catalog/mpi.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

using Figures = std::vector<std::string>;

bool HasRow(const v1::Mpi& mpi, const v1::MpiSite& site, int index, int max_rows) {
  constexpr double kWorthARow = 0.005;
  return index < max_rows && (index == 0 || site.mean_s() >= kWorthARow * mpi.run_s());
}

std::string GroupLines(const v1::Mpi& mpi, int max_rows, const Screen& screen) {
  constexpr int kWidestName = 28;
  Table table("lf", screen);
  for (int i = 0; i < std::min(max_rows, mpi.groups_size()); ++i) {
    // The last row is that of the ranks that wait most.
    const v1::RankGroup& group = mpi.groups(i + 1 == max_rows ? mpi.groups_size() - 1 : i);
    const std::string name = NameOfGroup(group);
    table.Add(
        {(name.size() > kWidestName ? fmt::format("{} ranks from {}", Count(group.count()),
                                                  name.substr(6, name.find_first_of(",-") - 6))
                                    : name) +
             ":",
         DescribeGroup(mpi, group)});
  }
  return table.Render();
}

std::string EfficiencyTable(const v1::Mpi& mpi, const Screen& screen) {
  Table table("lrf", screen);
  for (const Efficiency& one : EfficienciesOf(mpi))
    table.Add({std::string(2 * static_cast<size_t>(one.depth), ' ') + one.name,
               Percent(one.value, 1), one.meaning});
  return fmt::format("Efficiency, over {} without MPI_Init and MPI_Finalize\n{}",
                     Duration(mpi.run_s()), table.Render());
}

std::string SiteTable(const v1::Mpi& mpi, int max_rows, bool full, const Screen& screen) {
  Table table("rrrrrf", screen);
  table.Add({"MEAN", "LEAST (r)", "MOST (r)", "LATE", "DATA", "CALL SITE"});
  for (int i = 0; i < mpi.sites_size() && (full || HasRow(mpi, mpi.sites(i), i, max_rows)); ++i) {
    const v1::MpiSite& site = mpi.sites(i);
    std::vector<std::string> cells = FiguresOf(site);
    cells.push_back(NameOfSite(site));
    table.Add(cells);
  }
  return table.Render();
}

// The counts take the place of the last two figures, unless there is room for both.
std::string RoutineTable(const v1::Mpi& mpi, int max_rows, bool full, const Screen& screen) {
  const bool counted = std::ranges::any_of(mpi.routines(), &v1::MpiSite::has_calls);
  std::string text;
  for (const bool with_calls : {false, true}) {
    if (full ? with_calls && !counted : with_calls != counted || max_rows == 0) continue;
    Table table(with_calls ? "rrrrrrf" : "rrrrrf", screen);
    table.Add(with_calls
                  ? Figures{"MEAN", "LEAST (r)", "MOST (r)", "CALLS", "BYTES", "TYPICAL", "ROUTINE"}
                  : Figures{"MEAN", "LEAST (r)", "MOST (r)", "LATE", "DATA", "ROUTINE"});
    for (int i = 0; i < mpi.routines_size() && (full || HasRow(mpi, mpi.routines(i), i, max_rows));
         ++i) {
      const v1::MpiSite& routine = mpi.routines(i);
      Figures cells = FiguresOf(routine);
      if (with_calls) {
        cells.resize(3);
        std::ranges::copy(routine.has_calls() ? FiguresOf(routine.calls()) : Figures(3),
                          std::back_inserter(cells));
      }
      cells.push_back(routine.function());
      table.Add(cells);
    }
    text = Paragraphs({text, table.Render()});
  }
  return text;
}

std::vector<std::string> MpiCaveats(const Profile& profile, bool full) {
  constexpr double kWorthAWord = 0.05;
  const v1::Mpi& mpi = profile.mpi();
  std::vector<std::string> sentences;
  if (full)
    sentences.emplace_back(
        "Times are of one rank, (r). LATE waits for a peer, and DATA moves data.");
  if (const double unsplit_s = mpi.all().unsplit_s() / mpi.ranks();
      unsplit_s > kWorthAWord * mpi.run_s())
    sentences.push_back(fmt::format(
        "{} of the run may be waiting for late peers or moving data. It counts as transfer.",
        Percent(unsplit_s, mpi.run_s())));
  if (std::ranges::any_of(mpi.routines(), [](const auto& one) { return one.calls().estimated(); }))
    sentences.emplace_back("Counts marked ~ are estimates, and those marked + may be far too low.");
  for (std::string& sentence : StackCaveats(profile)) sentences.push_back(std::move(sentence));
  return sentences;
}

}  // namespace

std::vector<Efficiency> EfficienciesOf(const v1::Mpi& mpi) {
  std::vector<Efficiency> all = {
      {0, "Parallel", mpi.parallel_efficiency(), "of the ranks' time is useful: outside MPI"},
      {1, "Load balance", mpi.load_balance(),
       "the average rank's useful time, against the busiest's"},
      {1, "Communication", mpi.communication_efficiency(), "of the busiest rank's time is useful"},
      {2, "Serialisation", mpi.serialisation_efficiency(),
       "the rest is lost to ranks that are late in turn"},
      {2, "Transfer", mpi.transfer_efficiency(), "the rest is lost to moving data"}};
  if (mpi.thread_efficiency() > 0) {
    all.push_back(
        {0, "Threads", mpi.thread_efficiency(),
         fmt::format("of the useful time, a rank's {:.3g} threads work", mpi.threads_per_rank())});
    all.push_back({0, "Hybrid", mpi.thread_efficiency() * mpi.parallel_efficiency(),
                   "parallel times threads"});
  }
  return all;
}

std::string NameOfGroup(const v1::RankGroup& group) {
  return (group.count() == 1 ? "rank " : "ranks ") + group.ranks();
}

std::string DescribeGroup(const v1::Mpi& mpi, const v1::RankGroup& group) {
  return fmt::format(
      "{} useful{}; {} in MPI{}", Percent(group.useful_s(), mpi.run_s()),
      group.has_frame() ? fmt::format(" ({})", spind::ShortName(group.frame().name())) : "",
      Percent(group.mpi_s(), mpi.run_s()),
      group.function().empty() ? "" : fmt::format(" ({})", group.function()));
}

std::vector<std::string> FiguresOf(const v1::MpiSite& site) {
  const auto share = [&](double part_s) {
    return site.unsplit_s() > site.seconds() / 2 || site.seconds() <= 0
               ? "?"
               : Percent(part_s, site.seconds());
  };
  const bool starts = spind::IsMpiInit(site.function());
  return {Duration(site.mean_s()),
          fmt::format("{} ({})", Duration(site.least_s()), site.least_rank()),
          fmt::format("{} ({})", Duration(site.greatest_s()), site.greatest_rank()),
          starts ? "" : share(site.late_s()), starts ? "" : share(site.moving_s())};
}

std::vector<std::string> FiguresOf(const v1::MpiCalls& calls) {
  const auto marked = [&](const std::string& figure, bool lower_bound) {
    return lower_bound ? figure + "+" : calls.estimated() ? "~" + figure : figure;
  };
  if (calls.sized() == 0) return {marked(Count(calls.count()), calls.lower_bound()), "", ""};
  // An estimate is rounded for each size by itself.
  const bool partly = calls.sized() < calls.count() - (calls.estimated() ? calls.count() / 50 : 0);
  return {marked(Count(calls.count()), calls.lower_bound()),
          marked(Bytes(static_cast<double>(calls.bytes())), calls.lower_bound() || partly),
          Bytes(static_cast<double>(calls.typical_bytes()))};
}

// The line comes before the function, so that a narrow screen keeps it.
std::string NameOfSite(const v1::MpiSite& site) {
  const v1::Frame& caller = site.caller();
  if (!site.has_caller()) return site.function();
  if (caller.file().empty()) return fmt::format("{} from {}", site.function(), Label(caller));
  return fmt::format("{} {}:{} in {}", site.function(), FileName(caller.file()), caller.line(),
                     spind::ShortName(caller.name()));
}

std::string NodesOrRanks(const Profile& profile, int node_rows, int rank_rows,
                         const Screen& screen) {
  constexpr double kWorthALine = 0.03;
  const v1::Mpi& mpi = profile.mpi();
  if (mpi.ranks() < 2 && mpi.missing_ranks().empty()) return NodeTable(profile, node_rows, screen);
  std::string text =
      fmt::format("MPI efficiency {}: load balance {}, communication {} (`spinctl mpi`)\n",
                  Percent(mpi.parallel_efficiency(), 1), Percent(mpi.load_balance(), 1),
                  Percent(mpi.communication_efficiency(), 1));
  const int groups =
      mpi.groups_size() > 1 && rank_rows > 2 ? std::min(rank_rows / 2 + 1, mpi.groups_size()) : 0;
  Table table("rf", screen);
  int rows = groups;
  for (const v1::MpiSite& site : mpi.sites()) {
    if (rows >= rank_rows || site.mean_s() < kWorthALine * mpi.run_s()) break;
    if (spind::IsMpiInit(site.function())) continue;
    ++rows;
    table.Add({Duration(site.mean_s()), "on average in " + NameOfSite(site)});
  }
  return Wrap(text.substr(0, text.size() - 1), screen.columns, 0, 2) +
         GroupLines(mpi, groups, screen) + table.Render();
}

std::string MpiView(const Profile& profile, bool full, const Screen& screen) {
  constexpr int kOneScreen = 23;
  const v1::Mpi& mpi = profile.mpi();
  const int room = screen.IsTerminal() ? std::max(kOneScreen, screen.rows - 2) : INT32_MAX;
  const auto about_mpi = std::ranges::find_if(profile.findings(), [](const v1::Finding& one) {
    return one.id().starts_with("mpi-") || one.id() == spind::kStuck;
  });
  std::string text;
  for (int rows = 12; rows >= 1; --rows) {
    Profile lead;
    lead.set_wall_s(profile.wall_s());
    if (about_mpi != profile.findings().end()) *lead.add_findings() = *about_mpi;
    const std::string finding =
        lead.findings().empty() ? ""
        : rows > 3
            ? Diagnosis(lead, 1, screen, false)
            : Wrap(Printable(Verdict(*about_mpi, profile.wall_s()), screen), screen.columns, 0, 2);
    text =
        Paragraphs({Headline(profile, "{} wall", screen) + finding, EfficiencyTable(mpi, screen),
                    GroupLines(mpi, full ? mpi.groups_size() : std::max(2, rows), screen),
                    SiteTable(mpi, rows, full, screen), RoutineTable(mpi, rows - 1, full, screen),
                    Notes(MpiCaveats(profile, rows > 3), screen)});
    if (full || std::ranges::count(text, '\n') <= room) break;
  }
  return text;
}

}  // namespace spinctl
