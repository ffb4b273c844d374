#include "client/compare/diff.h"

#include <fmt/format.h>

#include <cmath>

#include "client/compare/differences.h"
#include "lib/profile/jobs.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/roles.h"
#include "lib/profile/words.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;
using spind::ReasonOf;
using spind::State;
using spind::StateOf;

constexpr int kMaxChanges = 40;
// Runs of one program differ by about this share, apart from what sampling adds.
constexpr double kRunToRun = 0.1;
constexpr double kSigmas = 2.5;
// A change under this share of the shorter run is noise too. If we used the longer run, one line
// that grew a lot would turn the growth of every other into noise.
constexpr double kShareOfJob = 0.01;

struct Entry {
  double seconds = 0;
  uint64_t count = 0;
  bool estimated = false;
  bool lower_bound = false;
  bool active = false;  // a thread that does not stand by was here
  std::string note;
  std::map<std::string, double> causes;
};
using Entries = std::map<std::string, Entry>;

// What one profile has of each thing that is compared.
struct Side {
  Entries pools, calls, functions, lines, path;
  double sample_s = 0;
  double pools_wall_s = 0;
};

std::string NameOf(const v1::Frame& frame, bool line) {
  return spind::WholeLabel(frame, line, line);
}

std::string DescribeCause(const v1::StackTime& time, const spind::Frames& frames,
                          const v1::Frame* line, const v1::Frame* awaited) {
  if (StateOf(time) == State::kRunqueue) return "waiting for a CPU";
  const v1::Frame* callee = line == nullptr ? nullptr : spind::CalleeOf(frames, line);
  const std::string where = callee == nullptr ? "" : " in " + spind::Label(*callee, false, false);
  if (StateOf(time) == State::kBlocked) {
    if (awaited != nullptr)
      return "waiting for threads that run " + spind::Label(*awaited, false, false);
    return fmt::format("blocked ({}){}", spind::StateText(StateOf(time), ReasonOf(time)), where);
  }
  const spind::MemoryWork memory = spind::MemoryWorkOf(frames);
  if (memory == spind::MemoryWork::kNone) return time.state() + where;
  return memory == spind::MemoryWork::kFault ? "page faults" + where
                                             : "giving memory back (munmap)";
}

// Returns what was being run while each line waited.
std::map<const v1::Frame*, spind::Tally> AddPath(const v1::Stacks& stacks, Side& side) {
  std::map<const v1::Frame*, spind::Tally> awaited;
  std::vector<const v1::Frame*> waiting_lines;
  for (const v1::StackTime& link : stacks.links())
    waiting_lines.push_back(spind::OwnLine(spind::FramesOf(stacks, link.node())));
  for (const v1::StackTime& time : stacks.path()) {
    const spind::Frames frames = spind::FramesOf(stacks, time.node());
    const v1::Frame* line = spind::OwnLine(frames);
    const std::string package = spind::PackageBeingImported(frames);
    const bool imports = !package.empty();
    Entry& entry = side.path[time.unknown()    ? "[unknown]"
                             : imports         ? "import " + package
                             : line != nullptr ? spind::Label(*line, false, false)
                                               : "[no function]"];
    entry.seconds += time.seconds();
    if (!imports && !time.unknown())
      entry.causes[DescribeCause(time, frames, line, nullptr)] += time.seconds();
    const v1::Frame* running = spind::RunningFunction(frames);
    for (uint32_t link = time.link(); link != 0;
         link = stacks.links(static_cast<int>(link) - 1).link())
      awaited[waiting_lines[link - 1]].Add(running, time.seconds());
  }
  return awaited;
}

void AddStacks(const v1::Profile& profile, Side& side) {
  const std::vector<spind::ThreadOf> threads = spind::NumberThreads(profile);
  std::map<const v1::Frame*, const v1::Frame*> awaited;
  for (const auto& [line, functions] : AddPath(profile.stacks(), side))
    awaited[line] = functions.Main();
  for (const v1::StackTime& time : profile.stacks().times()) {
    if (StateOf(time) != State::kWork) continue;
    const v1::Frame* function =
        spind::RunningFunction(spind::FramesOf(profile.stacks(), time.node()));
    if (function != nullptr) side.functions[NameOf(*function, false)].seconds += time.seconds();
  }
  for (const v1::StackTime& time : profile.stacks().times()) {
    const spind::Frames frames = spind::FramesOf(profile.stacks(), time.node());
    const auto& [process, thread] = threads[time.thread()];
    const v1::Frame* line = spind::OwnLine(frames);
    if (line == nullptr || (!spind::IsPython(*line) && thread->tid() != process->pid())) continue;
    const std::string package = spind::PackageBeingImported(frames);
    Entry& entry = side.lines[package.empty() ? NameOf(*line, true) : "import " + package];
    entry.seconds += time.seconds();
    entry.active = entry.active || !spind::StandsBy({process, thread});
    entry.causes[package.empty() ? DescribeCause(time, frames, line, awaited[line])
                 : StateOf(time) == State::kRunqueue
                     ? "waiting for a CPU"
                     : spind::StateText(StateOf(time), ReasonOf(time))] += time.seconds();
  }
}

Side Summarise(const v1::Profile& profile) {
  Side side;
  const v1::Ledger& time = profile.time();
  side.sample_s =
      spind::CpuSeconds(time) / std::max(1.0, static_cast<double>(profile.sampling().samples()));
  for (const v1::Spin& spin : profile.spin()) side.pools[spin.library()].seconds += spin.seconds();
  for (const v1::Runtime& runtime : profile.runtimes()) {
    if (runtime.tids().empty()) continue;
    Entry& pool = side.pools[runtime.library()];
    pool.count += runtime.threads() - 1;
    if (!runtime.started_by().empty()) pool.note = "started by " + runtime.started_by();
  }
  for (const v1::Call& call : profile.calls())
    side.calls[call.routine()] = {call.seconds(), call.count(), call.estimated(),
                                  call.lower_bound()};
  for (const v1::Finding& finding : profile.findings()) {
    if (finding.id() == "idle-spin" || finding.id() == "duplicate-pools")
      side.pools_wall_s += finding.wall_s();
  }
  AddStacks(profile, side);
  return side;
}

// Returns the cause that changed most in the same direction as the total.
std::string MainCause(const Entry& a, const Entry& b) {
  std::map<std::string, double> moved = b.causes;
  for (const auto& [cause, seconds] : a.causes) moved[cause] -= seconds;
  const double sign = b.seconds >= a.seconds ? 1 : -1;
  const auto most = std::max_element(moved.begin(), moved.end(), [&](auto& x, auto& y) {
    return sign * x.second < sign * y.second;
  });
  return most == moved.end() ? (b.note.empty() ? a.note : b.note) : most->first;
}

struct Noise {
  double a_sample_s, b_sample_s, floor_s;
};

v1::Change ChangeOf(const std::string& name, const Entry& a, const Entry& b, const Noise& noise) {
  v1::Change change;
  change.set_name(name);
  change.set_a_s(a.seconds);
  change.set_b_s(b.seconds);
  change.set_change_s(b.seconds - a.seconds);
  change.set_a_count(a.count);
  change.set_b_count(b.count);
  change.set_estimated(a.estimated || b.estimated);
  change.set_lower_bound(a.lower_bound || b.lower_bound);
  change.set_why(MainCause(a, b));
  const double sigma =
      std::sqrt(std::abs(a.seconds * noise.a_sample_s + b.seconds * noise.b_sample_s));
  change.set_noise(std::abs(change.change_s()) <=
                   kSigmas * sigma + kRunToRun * std::max(a.seconds, b.seconds) + noise.floor_s);
  return change;
}

void AddStates(const v1::Ledger& a, const v1::Ledger& b, const Noise& noise,
               google::protobuf::RepeatedPtrField<v1::Change>& changes) {
  *changes.Add() = ChangeOf("work", {a.work_s()}, {b.work_s()}, noise);
  *changes.Add() = ChangeOf("spin", {a.spin_s()}, {b.spin_s()}, noise);
  *changes.Add() = ChangeOf("runqueue", {a.runqueue_s()}, {b.runqueue_s()}, noise);
  *changes.Add() = ChangeOf("blocked", {a.blocked_s()}, {b.blocked_s()}, noise);
}

void AddChanges(Entries a, Entries b, const Noise& noise,
                google::protobuf::RepeatedPtrField<v1::Change>& changes) {
  for (const auto& [name, entry] : b) a.try_emplace(name);
  for (const auto& [name, entry] : a) *changes.Add() = ChangeOf(name, entry, b[name], noise);
  std::stable_sort(changes.pointer_begin(), changes.pointer_end(),
                   [](const auto* x, const auto* y) {
                     return std::pair(!x->noise(), std::abs(x->change_s())) >
                            std::pair(!y->noise(), std::abs(y->change_s()));
                   });
  while (changes.size() > kMaxChanges) changes.RemoveLast();
}

}  // namespace

v1::Diff Compare(const v1::Profile& a, const v1::Profile& b) {
  const Side first = Summarise(a);
  const Side second = Summarise(b);
  const Noise sampled{first.sample_s, second.sample_s,
                      kShareOfJob * std::min(a.wall_s(), b.wall_s())};
  v1::Diff diff;
  diff.set_command_a(a.command());
  diff.set_command_b(b.command());
  diff.set_job_a(spind::JobTitle(a.job()));
  diff.set_job_b(spind::JobTitle(b.job()));
  AddDifferences(a, b, diff);
  *diff.mutable_wall() = ChangeOf("wall", {a.wall_s()}, {b.wall_s()}, {});
  AddStates(a.time(), b.time(), sampled, *diff.mutable_time());
  AddStates(spind::SumOfActive(a), spind::SumOfActive(b), sampled, *diff.mutable_active_time());
  if (!first.path.empty() && !second.path.empty())
    AddChanges(first.path, second.path, sampled, *diff.mutable_path());
  AddChanges(first.pools, second.pools, sampled, *diff.mutable_pools());
  AddChanges(first.calls, second.calls, sampled, *diff.mutable_calls());
  AddChanges(first.functions, second.functions, sampled, *diff.mutable_functions());
  AddChanges(first.lines, second.lines, sampled, *diff.mutable_lines());
  for (v1::Change& line : *diff.mutable_lines()) {
    const auto is_active = [&](const Side& side) {
      return side.lines.contains(line.name()) && side.lines.at(line.name()).active;
    };
    line.set_stands_by(!is_active(first) && !is_active(second));
  }
  *diff.mutable_findings_a() = a.findings();
  *diff.mutable_findings_b() = b.findings();
  diff.set_pools_wall_s(second.pools_wall_s - first.pools_wall_s);
  return diff;
}

}  // namespace spinctl
