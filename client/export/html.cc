// Says what the page holds, as data. page.js lays it out, and only ever treats it as text.
#include <fmt/format.h>

#include <set>

#include "absl/strings/str_replace.h"
#include "client/annotate/listing.h"
#include "client/export/flame.h"
#include "client/export/formats.h"
#include "client/export/ranks.h"
#include "client/export/timeline.h"
#include "client/views/call_gaps.h"
#include "client/views/caveats.h"
#include "client/views/comparison.h"
#include "client/views/findings.h"
#include "client/views/jobs.h"
#include "client/views/mpi.h"
#include "client/views/nodes.h"
#include "client/views/path.h"
#include "client/views/places.h"
#include "client/views/timed.h"
#include "client/views/workload.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/rearrange.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;
using nlohmann::json;
using Cells = std::vector<std::string>;

constexpr int kMostRows = 15;
constexpr Screen kWide{.columns = 120, .unicode = true};

constexpr std::string_view kPage =
#include "export/page.html.inc"
    ;
constexpr std::string_view kStyle =
#include "export/page.css.inc"
    ;
constexpr std::string_view kScript =
#include "export/flame.js.inc"
#include "export/ranks.js.inc"
#include "export/timeline.js.inc"
// The page's own script must come last.
#include "export/page.js.inc"
    ;

std::string Page(const json& data) {
  const std::string text = data.dump(-1, ' ', true, json::error_handler_t::replace);
  return absl::StrReplaceAll(std::string(kPage),
                             {{"/*STYLE*/", std::string(kStyle)},
                              {"/*SCRIPT*/", std::string(kScript)},
                              {"/*DATA*/", absl::StrReplaceAll(text, {{"<", "\\u003c"}})}});
}

// `layout` has l or r for each column. `share` draws a bar behind a row.
struct Listing {
  void Add(Cells cells, double share = 0, std::string_view tint = "") {
    for (std::string& cell : cells) cell = Harmless(cell);
    rows.push_back({{"cells", cells}, {"share", share}, {"tint", tint}});
  }
  json ToJson() const {
    return {
        {"title", title}, {"layout", layout}, {"head", head}, {"rows", rows}, {"remark", remark}};
  }

  std::string title;
  std::string layout;
  Cells head;
  json rows = json::array();
  std::string remark;
};

void AddFindings(const google::protobuf::RepeatedPtrField<v1::Finding>& findings, double wall_s,
                 const std::string& side, json& list) {
  for (const v1::Finding& finding : findings) {
    list.push_back(
        {{"id", side + Harmless(finding.id())},
         {"verdict", Harmless(Verdict(finding, wall_s))},
         {"evidence", Harmless(EvidenceOf(finding))},
         {"env", Harmless(fmt::format("{}", fmt::join(Assignments(finding.env()), " ")))},
         {"change", Harmless(finding.change())}});
  }
}

Listing PathListing(const Profile& profile) {
  const v1::Path& path = profile.path();
  Listing listing{"Where the wall time went", "rrl"};
  for (const v1::PathPart& part : path.parts()) {
    if (part.seconds() < 0.01 * path.seconds() || listing.rows.size() == kMostRows) break;
    listing.Add({Duration(part.seconds()), Percent(part.seconds(), path.seconds()),
                 fmt::format("{}, {}{}", part.who(), DescribePart(profile, part, kWide.columns),
                             part.inferred_s() > part.seconds() / 2 ? " (inferred)" : "")},
                part.seconds() / path.seconds(), part.state());
    for (int i = part.waits_size() - 1; i >= 0; --i)
      listing.rows.back()["below"].push_back(Harmless("while " + spind::Doing(part.waits(i))));
  }
  listing.remark = Harmless(DescribeFork(profile.fork()));
  return listing;
}

// Adds a view of the stacks for each arrangement that shows something new.
void AddViews(const Profile& profile, Flame& flame) {
  flame.Add("threads", profile);
  if (Profile path = profile; spind::KeepOnlyPath(path).ok()) flame.Add("path", path);
  if (std::ranges::all_of(profile.runtimes(),
                          [](const v1::Runtime& one) { return one.tids().empty(); }))
    return;
  Profile regions = profile;
  spind::PutWorkersUnderRegions(regions);
  flame.Add("regions", regions);
}

Listing MainThreadListing(const v1::MainThread& main) {
  Listing listing{"Where the main thread's time went", "rrl"};
  for (const v1::Part& part : main.parts()) {
    if (part.seconds() < 0.01 * main.lifetime_s()) break;
    listing.Add({Duration(part.seconds()), Percent(part.seconds(), main.lifetime_s()),
                 DescribePart(main, part)},
                part.seconds() / main.lifetime_s(), part.state());
  }
  return listing;
}

Listing CallListing(const Profile& profile) {
  Listing listing{
      "BLAS and LAPACK", "llrrrl", {"Routine", "Shape", "Calls", "CPU", "GFLOP/s", "Called from"}};
  const CallGaps gaps(profile);
  for (const v1::Call& call : profile.calls()) {
    const auto add = [&](const auto& part, const std::string& shape) {
      listing.Add({call.routine(), shape, gaps.CountOf(call, part.count()),
                   part.seconds() > 0 ? Duration(part.seconds()) : "",
                   part.gflops() > 0 ? fmt::format("{:.1f}", part.gflops()) : "",
                   part.callers().empty() ? "" : Label(part.callers(0).frame())},
                  part.seconds() / std::max(profile.calls(0).seconds(), 1e-9), "work");
    };
    if (call.shapes_size() != 1)
      add(call, call.shapes().empty() ? "" : "all " + Count(call.shapes_size()));
    for (int i = 0; i < std::min(kMostRows, call.shapes_size()); ++i)
      add(call.shapes(i), spind::ShapeText(call.shapes(i)));
  }
  return listing;
}

Listing TimedListing(const Profile& profile) {
  constexpr size_t kMostTimed = 100;
  Listing listing{
      "Timed functions", "lrrrrr", {"Function", "Calls", "Total", "Mean", "Least", "Greatest"}};
  for (const v1::Timed& timed : profile.timed()) {
    if (listing.rows.size() == kMostTimed) break;
    listing.Add(FiguresOf(profile, timed),
                timed.seconds() / std::max(profile.timed(0).seconds(), 1e-9), "work");
  }
  return listing;
}

Listing LibraryListing(const Profile& profile) {
  Listing listing{"Work by library", "rrl"};
  const double work_s = profile.time().work_s();
  for (const v1::Library& library : profile.libraries()) {
    if (library.seconds() <= 0.01 * work_s) break;
    listing.Add({Duration(library.seconds()), Percent(library.seconds(), work_s),
                 std::string(spind::LibraryTitle(library.path()))},
                library.seconds() / work_s, "work");
  }
  return listing;
}

// The listings of the functions on the path, and of those with the hottest code.
json FunctionListings(const Profile& profile) {
  constexpr size_t kMostListings = 12;
  spind::Frames functions;
  for (const v1::PathPart& part : profile.path().parts()) {
    if (part.has_frame() && part.seconds() > 0.03 * profile.wall_s())
      functions.push_back(&part.frame());
  }
  for (const v1::Code& code : profile.stacks().code()) {
    if (code.seconds() > 0.03 * CpuSeconds(profile.time())) functions.push_back(&code.frame());
  }
  for (const v1::Function& function : profile.functions()) {
    if (function.seconds() > 0.03 * profile.time().work_s()) functions.push_back(&function.frame());
  }
  json listings = json::array();
  std::set<spind::FunctionKey> seen;
  for (const v1::Frame* function : functions) {
    if (seen.size() == kMostListings || !seen.insert(spind::KeyOf(*function)).second) continue;
    const Annotation annotation = AnnotateFunction(profile, *function);
    if (annotation.lines.empty() && annotation.instructions.empty()) continue;
    listings.push_back(json::array({Harmless(fmt::format("{}, {}", Label(*function, false, false),
                                                         Duration(TotalSeconds(annotation.time)))),
                                    ListingOf(annotation, false, kWide)}));
  }
  return listings;
}

Listing SiteListing(const std::string& title, const v1::Mpi& mpi, bool by_routine) {
  const bool counted = by_routine && std::ranges::any_of(mpi.routines(), &v1::MpiSite::has_calls);
  Listing listing{title,
                  counted ? "rrrrrrrrl" : "rrrrrl",
                  {"Mean", "Least (rank)", "Most (rank)", "Late peer", "Moving data"}};
  if (counted) listing.head.insert(listing.head.end(), {"Calls", "Bytes", "Typical"});
  listing.head.emplace_back();
  for (const v1::MpiSite& site : by_routine ? mpi.routines() : mpi.sites()) {
    if (listing.rows.size() == kMostRows) break;
    Cells cells = FiguresOf(site);
    if (counted)
      std::ranges::copy(site.has_calls() ? FiguresOf(site.calls()) : Cells(3),
                        std::back_inserter(cells));
    cells.push_back(NameOfSite(site));
    listing.Add(cells, site.mean_s() / std::max(mpi.run_s(), 1e-9), "spin");
  }
  return listing;
}

json MpiListings(const v1::Mpi& mpi) {
  if (mpi.ranks() == 0) return json::array();
  Listing efficiencies{"MPI efficiency", "rll"};
  for (const Efficiency& one : EfficienciesOf(mpi)) {
    std::string name;
    for (int i = 0; i < one.depth; ++i) name += "· ";
    efficiencies.Add({Percent(one.value, 1), name + one.name, one.meaning}, one.value, "work");
  }
  Listing groups{"Ranks that behave alike", "ll"};
  for (const v1::RankGroup& group : mpi.groups())
    groups.Add({NameOfGroup(group), DescribeGroup(mpi, group)},
               group.useful_s() / std::max(mpi.run_s(), 1e-9), "work");
  return {efficiencies.ToJson(), groups.ToJson(),
          SiteListing("MPI call sites", mpi, false).ToJson(),
          SiteListing("MPI routines", mpi, true).ToJson()};
}

Listing ChangeListing(const std::string& title,
                      const google::protobuf::RepeatedPtrField<v1::Change>& changes, double whole_s,
                      const char* counted = nullptr) {
  Listing listing{title, "rrrll", {"A", "B", "Change", "", ""}};
  for (const v1::Change& change : changes) {
    if (listing.rows.size() == kMostRows || change.stands_by() ||
        (change.noise() && std::max(change.a_s(), change.b_s()) < whole_s / 100))
      continue;
    const std::string counts = counted == nullptr
                                   ? ""
                                   : fmt::format(", {} to {} {}", Count(change.a_count()),
                                                 Count(change.b_count()), counted);
    listing.Add({Duration(change.a_s()), Duration(change.b_s()),
                 change.noise() ? "noise"
                                : (change.change_s() > 0 ? "+" : "") + Duration(change.change_s()),
                 (counted == nullptr ? ShortNameOf(change) : change.name()) + counts, change.why()},
                change.noise() ? 0 : std::abs(change.change_s()) / std::max(whole_s, 1e-9),
                change.change_s() > 0 ? "grew" : "shrank");
  }
  return listing;
}

}  // namespace

std::string ToHtml(const Profile& profile, std::string_view first_view) {
  json findings = json::array();
  AddFindings(profile.findings(), profile.wall_s(), "", findings);
  Flame flame;
  AddViews(profile, flame);
  Cells facts = SizeOf(profile);
  facts.insert(facts.begin(), Duration(profile.wall_s()) + " wall");
  facts.insert(facts.end(), {Plural(profile.cpus_allowed(), "CPU") + " allowed", profile.host()});
  if (profile.allocation().given_s() > 0)
    facts.push_back("given " + AllocationText(profile.allocation()));
  Cells notes = Caveats(profile);
  Cells lead = {findings.empty() ? Diagnosis(profile, 0, {.columns = INT16_MAX, .unicode = true})
                                 : Harmless(Lead(profile))};
  if (!profile.diagnosed())
    lead.emplace_back(
        "This profile has no diagnosis: it has too few samples, or an earlier release made it.");
  if (!HasPath(profile))
    lead.emplace_back(profile.pid() == 0 ? "A whole node has no path." : kNoPathNote);
  std::erase(lead, "");
  for (Cells* texts : {&facts, &notes}) std::ranges::transform(*texts, texts->begin(), Harmless);
  const std::string runtimes = RuntimeTable(profile, kMostRows, kWide);
  const std::string steps = StepTable(profile, kMostRows, kWide);
  const v1::Cpus& cpus = profile.cpus();
  return Page({
      {"title", Harmless(TitleOf(profile))},
      {"facts", facts},
      {"verdict", lead},
      {"findings", findings},
      {"cpus", {cpus.work_s(), cpus.spin_s(), cpus.idle_s(), cpus.others_s()}},
      {"ledger", ByState(spind::SumOfActive(profile))},
      {"above", json::array({(HasPath(profile) ? PathListing(profile)
                                               : MainThreadListing(profile.main_thread()))
                                 .ToJson()})},
      {"ranks", PictureOfRanks(profile)},
      {"mpi", MpiListings(profile.mpi())},
      {"timeline", TimelineOf(profile)},
      {"flame", flame.ToJson()},
      {"firstView", first_view},
      {"listings", FunctionListings(profile)},
      {"timed", json::array({TimedListing(profile).ToJson(), TimedDetails(profile, kWide)})},
      {"below", json::array({LibraryListing(profile).ToJson(), CallListing(profile).ToJson()})},
      {"texts",
       json::array({json::array({"Steps", steps.substr(steps.find('\n') + 1)}),
                    json::array({"Nodes", NodeTable(profile, profile.nodes_size(), kWide)}),
                    json::array({"Runtimes", runtimes.substr(runtimes.find('\n') + 1)}),
                    json::array({"Processes", ProcessTree(profile, false, kWide),
                                 ProcessTree(profile, true, kWide)}),
                    json::array({"Counters", TotalsTable(profile, kWide) +
                                                 HardwareSection(profile, false, kWide)})})},
      {"notes", notes},
  });
}

std::string ToHtml(const v1::Diff& diff, const Profile& a, const Profile& b) {
  json findings = json::array();
  AddFindings(diff.findings_a(), a.wall_s(), "A: ", findings);
  AddFindings(diff.findings_b(), b.wall_s(), "B: ", findings);
  Flame flame;
  flame.Add("threads", a, 0);
  flame.Add("threads", b, 1);
  if (Profile first = a, second = b;
      spind::KeepOnlyPath(first).ok() && spind::KeepOnlyPath(second).ok()) {
    flame.Add("path", first, 0);
    flame.Add("path", second, 1);
  }
  Listing differences{"What differed", "lll", {"", "A", "B"}};
  for (const v1::Difference& one : diff.differences())
    differences.Add({one.name(), one.a(), one.b()});
  google::protobuf::RepeatedPtrField<v1::Change> ledger;
  *ledger.Add() = diff.wall();
  ledger.MergeFrom(diff.active_time());
  const double wall_s = std::max(a.wall_s(), b.wall_s());
  const double cpu_s = std::max(CpuSeconds(a.time()), CpuSeconds(b.time()));
  return Page({
      {"title", "Two runs compared"},
      {"facts", json::array({"A: " + Harmless(TitleOf(a)), "B: " + Harmless(TitleOf(b))})},
      {"verdict", json::array({Harmless(DiffVerdict(diff))})},
      {"mood", diff.wall().noise()          ? "same"
               : diff.wall().change_s() > 0 ? "worse"
                                            : "better"},
      {"findings", findings},
      {"above",
       json::array({differences.ToJson(),
                    ChangeListing("The ledger", ledger,
                                  std::max(TotalSeconds(a.time()), TotalSeconds(b.time())))
                        .ToJson(),
                    ChangeListing("Where the wall time went", diff.path(), wall_s).ToJson(),
                    ChangeListing("Lines", diff.lines(), wall_s).ToJson()})},
      {"compares", true},
      {"firstView", diff.path().empty() ? "threads" : "path"},
      {"flame", flame.ToJson()},
      {"below",
       json::array({ChangeListing("Spin", diff.pools(), cpu_s, "workers").ToJson(),
                    ChangeListing("BLAS and LAPACK", diff.calls(), cpu_s, "calls").ToJson(),
                    ChangeListing("Work", diff.functions(), cpu_s).ToJson()})},
  });
}

}  // namespace spinctl
