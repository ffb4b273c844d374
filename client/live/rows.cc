#include "client/live/rows.h"

#include <fmt/format.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "client/annotate/listing.h"
#include "client/views/call_tree.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/roles.h"
#include "lib/profile/sums.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

constexpr const char* kOtherThreads = "other threads";

void Join(Row& group, Row member) {
  spind::Add(group.time, member.time);
  group.whole_s += member.whole_s;
  group.members.push_back(std::move(member));
}

// A group of one is just that row, under the group's name.
void AddGroups(std::map<std::string, Row>& groups, const std::string& owner,
               std::vector<Row>& rows) {
  for (auto& [name, group] : groups) {
    if (group.members.size() == 1) {
      Row& only = rows.emplace_back(std::move(group.members[0]));
      if (name != kOtherThreads) only.name = name;
      continue;
    }
    group.key = fmt::format("group {} {}", owner, name);
    group.name = fmt::format("{} x {}", Count(group.members.size()), name);
    rows.push_back(std::move(group));
  }
}

Row ProcessRow(const v1::Process& process) {
  Row row{fmt::format("process {} {}", process.host(), process.pid()),
          process.command().empty() ? process.comm() : process.command(), process.pid()};
  if (process.pid() == 0)
    row.name = fmt::format("{} x {}", Count(process.folded()), process.comm());
  if (process.exited()) row.name = process.comm() + " (exited)";
  if (process.has_rank() && !process.exited())
    row.name = fmt::format("rank {} {}", process.rank(), row.name);
  if (!process.exited()) row.name = OnHost(process, row.name);
  Place& place = row.leads_to.emplace(Place{.kind = Place::Kind::kProcess, .host = process.host()});
  place.target.set_pid(place.pid = process.pid());
  return row;
}

// A job here is a scheduler's job, or else a process group. Bars are scaled to CPU use and not to
// thread time, because most of a node's threads sleep.
std::vector<Row> NodeRows(const Profile& profile) {
  std::map<std::string, Row> jobs;
  for (const v1::Process& process : profile.processes()) {
    if (process.exited() && CpuSeconds(process.time()) < 0.01 * profile.wall_s()) continue;
    Row row = ProcessRow(process);
    row.time = process.time();
    row.user = UserOf(process);
    const uint32_t id = process.pgid() != 0 ? process.pgid() : process.pid();
    const std::string key = process.job().empty() ? fmt::format("group {} {}", process.host(), id)
                                                  : "job " + process.job();
    Row& job = jobs[key];
    job.key = key;
    // A scheduler's job, or a command under sudo, has processes of root's too.
    if (job.user.empty() || process.uid() != 0) job.user = row.user;
    Place& place = job.leads_to ? *job.leads_to : job.leads_to.emplace(Place{Place::Kind::kJob});
    if (!process.job().empty()) {
      job.name = "Job " + process.job();
      place.target.set_job(process.job());
    } else if (job.members.empty()) {
      job.id = id;
      place.host = process.host();
      job.name = row.name;
      place.target.set_pid(process.pid());
    } else if (std::none_of(job.members.begin(), job.members.end(),
                            [&](const Row& one) { return one.id == process.ppid(); })) {
      place.target.add_more_pids(process.pid());
    }
    Join(job, std::move(row));
  }
  std::vector<Row> rows;
  double whole_s = profile.wall_s();
  for (auto& [key, job] : jobs) {
    whole_s = std::max(whole_s, CpuSeconds(job.time) + job.time.runqueue_s());
    rows.push_back(job.members.size() == 1 && job.id != 0 ? std::move(job.members[0])
                                                          : std::move(job));
  }
  for (Row& row : rows) {
    row.whole_s = whole_s;
    for (Row& member : row.members) member.whole_s = whole_s;
  }
  return rows;
}

// The name of each thread's pool, by host and tid.
using PoolNames = std::map<std::pair<std::string_view, uint32_t>, std::string>;

// We prefer a runtime's name to the function that its workers run.
PoolNames NamePools(const Profile& profile) {
  PoolNames pools;
  for (const v1::Pool& pool : profile.pools()) {
    for (const uint32_t tid : pool.tids()) {
      if (pool.has_frame()) pools[{pool.host(), tid}] = Label(pool.frame(), false, false);
    }
  }
  for (const v1::Runtime& runtime : profile.runtimes()) {
    for (const uint32_t tid : runtime.tids())
      pools[{runtime.host(), tid}] =
          fmt::format("{} pool ({})", RuntimeTitle(runtime.name()), FileName(runtime.library()));
  }
  return pools;
}

// Dormant threads are at most one group.
std::vector<Row> ThreadRows(const Place& place, const v1::Process& process,
                            const PoolNames& pool_names, bool with_dormant) {
  std::vector<Row> rows;
  std::map<std::string, Row> pools;
  for (const v1::Thread& thread : process.threads()) {
    if (thread.dormant() && !with_dormant) continue;
    Row row{fmt::format("thread {} {}", process.host(), thread.tid()),
            thread.comm(),
            thread.tid(),
            thread.time(),
            thread.lifetime_s(),
            Place{Place::Kind::kThread, place.target, process.pid(), thread.tid(),
                  process.host().empty() ? place.host : process.host()}};
    if (thread.exited()) row.name += " (exited)";
    if (thread.tid() == process.pid()) {
      row.name += " (main)";
      rows.push_back(std::move(row));
      continue;
    }
    const auto name = pool_names.find({process.host(), thread.tid()});
    Join(pools[thread.dormant()           ? "dormant"
               : name != pool_names.end() ? name->second
                                          : kOtherThreads],
         std::move(row));
  }
  AddGroups(pools, fmt::format("{} {}", process.host(), process.pid()), rows);
  return rows;
}

std::vector<Row> JobRows(const Place& place, const Profile& profile) {
  const PoolNames pool_names = NamePools(profile);
  std::vector<Row> rows;
  std::map<std::string, Row> exited;
  const auto programs =
      std::ranges::count(profile.processes(), false, &spind::v1::Process::launcher);
  for (const v1::Process& process : profile.processes()) {
    if (place.kind == Place::Kind::kProcess && process.pid() != place.pid) continue;
    if (place.kind == Place::Kind::kJob && process.launcher()) continue;
    Row row = ProcessRow(process);
    if (!place.host.empty()) row.leads_to->host = place.host;
    const bool among_others = programs > 1 && place.kind == Place::Kind::kJob;
    for (Row& member : ThreadRows(place, process, pool_names, !among_others))
      Join(row, std::move(member));
    if (process.pid() == 0) row.leads_to.reset();
    if (among_others && (row.members.size() == 1 || process.exited())) row.members.clear();
    if (among_others && process.exited()) {
      Row& group = exited[row.name];
      Join(group, std::move(row));
    } else {
      rows.push_back(std::move(row));
    }
  }
  AddGroups(exited, "", rows);
  return rows.size() == 1 ? std::move(rows[0].members) : std::move(rows);
}

// Stacks that differ only in the kernel, or within one function, are one row.
std::vector<Row> StackRows(const Place& place, const Profile& profile) {
  const std::vector<spind::ThreadOf> threads = spind::NumberThreads(profile);
  std::map<std::string, std::pair<Row, double>> stacks;
  for (const v1::StackTime& time : profile.stacks().times()) {
    const auto& [process, thread] = threads[time.thread()];
    if (process->pid() != place.pid || thread->tid() != place.tid) continue;
    spind::Frames frames = spind::FramesWithOwnInlined(profile.stacks(), time.node());
    const v1::Frame* line = spind::OwnLine(frames);
    const v1::Frame* callee =
        line != nullptr ? spind::CalleeOf(frames, line) : spind::RunningFunction(frames);
    std::string name =
        WaitText(StateOf(time), ReasonOf(time), spind::ObjectOf(profile.stacks(), time)) + ": " +
        (line != nullptr ? Label(*line) : "");
    if (callee != nullptr) name += (line != nullptr ? ", in " : "") + Label(*callee, true, false);
    if (line == nullptr && callee == nullptr)
      name += frames.empty() ? "[no stack]" : Label(*frames.back());
    auto& [row, heaviest_s] = stacks[name];
    row.key = row.name = name;
    row.whole_s = thread->lifetime_s();
    spind::Add(row.time, StateOf(time), time.seconds());
    if (time.seconds() <= heaviest_s) continue;
    heaviest_s = time.seconds();
    HideInterpreter(frames);
    Place& stack = row.leads_to.emplace(
        Place{Place::Kind::kStack, place.target, place.pid, place.tid, place.host});
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame)
      stack.frames.push_back(**frame);
  }
  std::vector<Row> rows;
  rows.reserve(stacks.size());
  for (auto& [name, stack] : stacks) rows.push_back(std::move(stack.first));
  return rows;
}

std::vector<Row> FrameRows(const Place& place) {
  std::vector<Row> rows;
  rows.reserve(place.frames.size());
  for (const v1::Frame& frame : place.frames) {
    rows.push_back({std::to_string(rows.size()),
                    fmt::format("{}  {}", Label(frame), spind::LibraryTitle(frame.library()))});
    if (KindOf(frame) == FrameKind::kNative || spind::IsPython(frame))
      rows.back().leads_to = {
          Place::Kind::kListing, place.target, place.pid, place.tid, place.host, {frame}};
  }
  return rows;
}

std::vector<Row> ListingRows(const Place& place, const Profile& profile) {
  const std::string text =
      ListingOf(AnnotateFunction(profile, place.frames[0]), false, {.columns = 76});
  std::vector<Row> rows;
  for (const absl::string_view line : absl::StrSplit(text, '\n'))
    rows.push_back({std::to_string(rows.size()), std::string(line)});
  return rows;
}

}  // namespace

std::vector<Row> RowsOf(const Place& place, const Profile& profile) {
  if (place.kind == Place::Kind::kNode) return NodeRows(profile);
  if (place.kind == Place::Kind::kThread) return StackRows(place, profile);
  if (place.kind == Place::Kind::kStack) return FrameRows(place);
  return place.kind == Place::Kind::kListing ? ListingRows(place, profile)
                                             : JobRows(place, profile);
}

void Sort(std::vector<Row>& rows, size_t order) {
  const std::string_view by = kOrders[order];
  const auto rank = [&](const Row& row) {
    const v1::Ledger& time = row.time;
    // Stacks have no id, and are listed by their time.
    const double waste = row.id == 0 && row.members.empty() ? TotalSeconds(time)
                                                            : time.spin_s() + time.work_s() / 100;
    const double amount = by == "waste"      ? waste
                          : by == "work"     ? time.work_s()
                          : by == "runqueue" ? time.runqueue_s()
                          : by == "blocked"  ? time.blocked_s()
                                             : 0;
    return std::tuple(-amount, by == "name" ? std::string_view(row.name) : std::string_view(),
                      row.id);
  };
  std::stable_sort(rows.begin(), rows.end(),
                   [&](const Row& a, const Row& b) { return rank(a) < rank(b); });
  for (Row& row : rows) Sort(row.members, order);
}

void Filter(std::vector<Row>& rows, const std::string& text) {
  const std::string wanted = absl::AsciiStrToLower(text);
  const auto matches = [&](const Row& row) {
    return absl::StrContains(absl::AsciiStrToLower(row.name), wanted) ||
           (row.id != 0 && absl::StrContains(std::to_string(row.id), wanted));
  };
  for (Row& row : rows) {
    if (!matches(row)) Filter(row.members, text);
  }
  std::erase_if(rows, [&](const Row& row) { return !matches(row) && row.members.empty(); });
}

}  // namespace spinctl
