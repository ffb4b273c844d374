// Says what the page holds, as data. page.js lays it out, and only ever treats it as text.
#include <fmt/format.h>

#include "absl/strings/str_replace.h"
#include "client/export/flame.h"
#include "client/export/formats.h"
#include "client/export/thread_phases.h"
#include "client/views/call_gaps.h"
#include "client/views/caveats.h"
#include "client/views/comparison.h"
#include "client/views/findings.h"
#include "client/views/nodes.h"
#include "client/views/places.h"
#include "client/views/workload.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;
using nlohmann::json;
using Cells = std::vector<std::string>;

constexpr size_t kMostLanes = 256;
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
    return {{"title", title}, {"layout", layout}, {"head", head}, {"rows", rows}};
  }

  std::string title;
  std::string layout;
  Cells head;
  json rows = json::array();
};

void AddFindings(const google::protobuf::RepeatedPtrField<v1::Finding>& findings, double wall_s,
                 const std::string& side, json& list) {
  for (const v1::Finding& finding : findings) {
    list.push_back(
        {{"id", side + Harmless(finding.id())},
         {"verdict", Harmless(Verdict(finding, wall_s))},
         {"evidence", Harmless(fmt::format("{} {}", finding.evidence(), Whose(finding)))},
         {"env", Harmless(fmt::format("{}", fmt::join(Assignments(finding.env()), " ")))},
         {"change", Harmless(finding.change())}});
  }
}

struct Lane {
  std::string comm;
  uint32_t tid = 0;
  uint64_t threads = 0;
  double weight = 0;
  json phases = json::array();
};

// Brief threads of one name share a lane.
std::vector<Lane> LanesOf(const Profile& profile) {
  const std::vector<spind::ThreadOf> threads = spind::NumberThreads(profile);
  const std::vector<std::vector<ThreadPhase>> phases = PhasesOfThreads(profile);
  std::vector<Lane> lanes;
  std::map<std::pair<std::string_view, size_t>, size_t> places;
  for (size_t number = 1; number < threads.size(); ++number) {
    const v1::Thread& thread = *threads[number].thread;
    const bool brief = thread.lifetime_s() < profile.wall_s() / 10;
    const auto [place, is_new] =
        places.try_emplace({thread.comm(), brief ? 0 : number}, lanes.size());
    Lane& lane =
        is_new ? lanes.emplace_back(Lane{thread.comm(), thread.tid()}) : lanes[place->second];
    lane.threads += thread.tid() == 0 ? thread.folded() : 1;
    lane.weight += CpuSeconds(thread.time()) + thread.lifetime_s() / 100;
    for (const ThreadPhase& phase : phases[number])
      lane.phases.push_back({phase.start_s, phase.end_s, phase.seconds});
  }
  return lanes;
}

json Timeline(const Profile& profile) {
  std::vector<Lane> lanes = LanesOf(profile);
  std::stable_sort(lanes.begin(), lanes.end(),
                   [](const Lane& a, const Lane& b) { return a.weight > b.weight; });
  json shown = json::array();
  uint64_t more = 0;
  for (const Lane& lane : lanes) {
    if (shown.size() == kMostLanes) {
      more += lane.threads;
      continue;
    }
    const std::string which =
        lane.threads > 1 ? "x " + Count(lane.threads) : std::to_string(lane.tid);
    shown.push_back({{"name", Harmless(lane.comm + " " + which)}, {"phases", lane.phases}});
  }
  return {{"wall", profile.wall_s()}, {"lanes", shown}, {"more", more}};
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

Listing ChangeListing(const std::string& title,
                      const google::protobuf::RepeatedPtrField<v1::Change>& changes, double whole_s,
                      const char* counted = nullptr) {
  Listing listing{title, "rrrll", {"A", "B", "Change", "", ""}};
  for (const v1::Change& change : changes) {
    if (listing.rows.size() == kMostRows ||
        (change.noise() && std::max(change.a_s(), change.b_s()) < whole_s / 100))
      continue;
    const std::string counts = counted == nullptr
                                   ? ""
                                   : fmt::format(", {} to {} {}", Count(change.a_count()),
                                                 Count(change.b_count()), counted);
    listing.Add({Duration(change.a_s()), Duration(change.b_s()),
                 change.noise() ? "noise"
                                : (change.change_s() > 0 ? "+" : "") + Duration(change.change_s()),
                 change.name() + counts, change.why()},
                change.noise() ? 0 : std::abs(change.change_s()) / std::max(whole_s, 1e-9),
                change.change_s() > 0 ? "grew" : "shrank");
  }
  return listing;
}

}  // namespace

std::string ToHtml(const Profile& profile) {
  json findings = json::array();
  AddFindings(profile.findings(), profile.wall_s(), "", findings);
  Flame flame;
  flame.Add(profile);
  const v1::Program& all = profile.usage().all();
  Cells notes = Caveats(profile);
  for (std::string& note : notes) note = Harmless(note);
  const std::string runtimes = RuntimeTable(profile, kMostRows, kWide);
  return Page({
      {"title", Harmless(TitleOf(profile))},
      {"facts",
       {Duration(profile.wall_s()) + " wall", Plural(all.processes(), "process", "processes"),
        Plural(all.threads(), "thread"),
        fmt::format("{:.2f} of {} used, {:.2f} usefully", profile.usage().cores_used(),
                    Plural(profile.cpus_allowed(), "core"), profile.usage().cores_useful()),
        Harmless(profile.host())}},
      {"verdict", findings.empty() ? Diagnosis(profile, 0, kWide) : ""},
      {"findings", findings},
      {"ledger", ByState(profile.time())},
      {"above", json::array({MainThreadListing(profile.main_thread()).ToJson()})},
      {"timeline", Timeline(profile)},
      {"flame", flame.ToJson()},
      {"below", json::array({CallListing(profile).ToJson()})},
      {"texts",
       json::array({json::array({"Nodes", NodeTable(profile, profile.nodes_size(), kWide)}),
                    json::array({"Runtimes", runtimes.substr(runtimes.find('\n') + 1)}),
                    json::array({"Processes", ProcessTree(profile, false, kWide)}),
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
  flame.Add(a, 0);
  flame.Add(b, 1);
  google::protobuf::RepeatedPtrField<v1::Change> ledger;
  *ledger.Add() = diff.wall();
  ledger.MergeFrom(diff.time());
  const double wall_s = std::max(a.wall_s(), b.wall_s());
  const double cpu_s = std::max(CpuSeconds(a.time()), CpuSeconds(b.time()));
  return Page({
      {"title", "Two runs compared"},
      {"facts", json::array({"A: " + Harmless(a.command()), "B: " + Harmless(b.command())})},
      {"verdict", Harmless(DiffVerdict(diff))},
      {"findings", findings},
      {"above", json::array({ChangeListing("The ledger", ledger,
                                           std::max(TotalSeconds(a.time()), TotalSeconds(b.time())))
                                 .ToJson(),
                             ChangeListing("Lines", diff.lines(), wall_s).ToJson()})},
      {"compares", true},
      {"flame", flame.ToJson()},
      {"below",
       json::array({ChangeListing("Spin", diff.pools(), cpu_s, "workers").ToJson(),
                    ChangeListing("BLAS and LAPACK", diff.calls(), cpu_s, "calls").ToJson(),
                    ChangeListing("Work", diff.functions(), cpu_s).ToJson()})},
  });
}

}  // namespace spinctl
