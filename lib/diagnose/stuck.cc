#include <fmt/chrono.h>
#include <re2/re2.h>

#include <csignal>

#include "lib/catalog/mpi.h"
#include "lib/diagnose/diagnose.h"
#include "lib/diagnose/findings.h"
#include "lib/diagnose/standstill.h"
#include "lib/profile/roles.h"
#include "lib/profile/verdict.h"

namespace spind {
namespace {

using Halts = google::protobuf::RepeatedPtrField<v1::Halt>;

constexpr double kPatience = 2;
constexpr const char* kMpiCure =
    "Make every rank call the same collectives in the same order, and match each receive with a "
    "send.";

double ShortestOf(const Stops& stops) {
  return std::ranges::min(stops, {}, [](const Stop* stop) { return stop->time->seconds(); })
      ->time->seconds();
}

std::string WhereItWaits(const Stop& stop) {
  const v1::Frame* line = OwnLine(stop.frames);
  const v1::Frame* call = WaitingCallOf(stop.frames, line);
  std::string text = stop.state() == State::kSpin
                         ? ""
                         : fmt::format(" ({})", WaitText(stop.state(), stop.reason(), stop.object));
  if (call != nullptr) text += " in " + Label(*call, false, false);
  if (line != nullptr) text += (call != nullptr ? " at " : " in ") + Label(*line);
  return text;
}

v1::Halt HaltOf(const Stop& stop, const v1::Process* main) {
  v1::Halt halt;
  const v1::Process& process = *stop.whose.process;
  const v1::Frame* call = MpiCall(stop.frames);
  const bool is_rank = process.has_rank() && (IsMain(stop.whose) || call != nullptr);
  halt.set_where(WhereItWaits(stop));
  halt.set_polls(stop.state() == State::kSpin);
  if (call != nullptr) halt.set_function(MpiRoutineNamed(call->name()));
  if (const v1::Frame* line = OwnLine(stop.frames)) *halt.mutable_frame() = *line;
  if (!is_rank) halt.set_who(NameOf(stop.whose, main));
  if (is_rank) halt.set_launched_ranks(LaunchIn(process.settings()).value_or(Launch()).ranks);
  halt.add_ids(is_rank ? process.rank() : stop.whose.thread->tid());
  return halt;
}

// Threads that wait at one place are a group. The smallest group is the likeliest cause.
Halts GroupByPlace(const Halts& halts) {
  std::map<std::pair<std::string_view, bool>, v1::Halt*> places;
  Halts groups;
  for (const v1::Halt& halt : halts) {
    v1::Halt*& group = places[{halt.where(), halt.who().empty()}];
    if (group == nullptr) {
      *(group = groups.Add()) = halt;
    } else {
      group->mutable_ids()->MergeFrom(halt.ids());
    }
  }
  std::stable_sort(groups.pointer_begin(), groups.pointer_end(),
                   [](const auto* a, const auto* b) { return a->ids_size() < b->ids_size(); });
  return groups;
}

// Ranks that spend all their time in calls that match may just be repeating those calls.
bool RanksMayMeet(const Halts& halts) {
  static const RE2 kSends("MPI_([BRS]s|S)end");
  static const RE2 kReceives("MPI_(Recv|M?[Pp]robe)");
  static const RE2 kEither("MPI_(Wait|Test|Sendrecv|Iprobe|Improbe).*");
  std::set<std::string> calls;
  std::set<uint32_t> ranks;
  std::set<uint32_t> inside;
  uint32_t launched = 0;
  for (const v1::Halt& halt : halts) {
    if (halt.who().empty()) ranks.insert(halt.ids().begin(), halt.ids().end());
    if (halt.function().empty()) continue;
    launched = std::max(launched, halt.launched_ranks());
    calls.insert(halt.function());
    inside.insert(halt.ids().begin(), halt.ids().end());
  }
  if (calls.empty()) return false;
  // Others may be out of our sight.
  if (launched == 0 || ranks.size() != launched) return true;
  const auto count = [&](const RE2& pattern) {
    return std::ranges::count_if(calls, [&](auto& name) { return RE2::FullMatch(name, pattern); });
  };
  const auto sends = count(kSends);
  const auto receives = count(kReceives);
  if ((sends > 0 ? 1 : 0) + (receives > 0 ? 1 : 0) + count(kEither) > 1) return true;
  return calls.size() == 1 && sends + receives == 0 && inside.size() == ranks.size();
}

std::string Sentence(const v1::Halt& halt) {
  const bool one = halt.ids_size() == 1;
  return fmt::format("{} {} {}{}{}.",
                     !halt.who().empty() ? halt.who()
                     : one               ? "Rank"
                                         : "Ranks",
                     Ranges({halt.ids().begin(), halt.ids().end()}), halt.polls() ? "poll" : "wait",
                     one ? "s" : "", halt.where());
}

// `last` is the halt that began last.
v1::Finding Describe(const v1::Profile& profile, const Halts& groups, const v1::Halt& last,
                     std::string_view what) {
  constexpr int kMostGroups = 6;
  const v1::Process* main = MainProcess(profile);
  v1::Finding finding;
  finding.set_id(std::string(kStuck));
  finding.set_owner("caller");
  finding.set_wall_s(last.seconds());
  const auto since =
      static_cast<std::time_t>(std::clamp(profile.start_unix_s() + last.since_s(), 0.0, 1e11));
  finding.set_subject(fmt::format("The job {} {} for {}, since {:%F %T %Z}",
                                  main != nullptr && main->exited() ? "was" : "has been", what,
                                  Duration(last.seconds()), fmt::localtime(since)));
  std::vector<std::string> sentences;
  double spin_s = 0;
  for (const v1::Halt& group : groups) {
    if (group.polls()) spin_s += last.seconds() * group.ids_size();
    if (sentences.size() < kMostGroups) sentences.push_back(Sentence(group));
  }
  if (groups.size() > kMostGroups)
    sentences.push_back(
        fmt::format("Others wait at {}.", Plural(groups.size() - kMostGroups, "more place")));
  finding.set_cpu_s(std::min(spin_s, profile.time().spin_s()));
  finding.set_evidence(fmt::format("{}", fmt::join(sentences, " ")));
  if (!groups.empty() && groups[0].has_frame()) *finding.mutable_frame() = groups[0].frame();
  return finding;
}

const v1::Process* KilledAbout(const v1::Profile& profile, double since_s) {
  constexpr double kBefore = 10;
  constexpr double kAfter = 0.5;
  const v1::Process* killed = nullptr;
  for (const v1::Process& process : profile.processes()) {
    if (process.exit_signal() == 0 || process.exit_signal() == SIGPIPE ||
        process.end_s() < since_s - kBefore ||
        process.end_s() > std::min(since_s + kAfter, profile.stacks().standstill_s()))
      continue;
    if (killed == nullptr || process.end_s() > killed->end_s()) killed = &process;
  }
  return killed;
}

// libgomp does not know that a forked child has none of its parent's workers.
bool WaitsForForkedTeam(const v1::Profile& profile, const Stop& stop) {
  const v1::Frame* running = nullptr;
  for (const v1::Frame* frame : stop.frames) running = IsOwnNative(*frame) ? frame : running;
  const v1::Process& process = *stop.whose.process;
  return running != nullptr && FileName(running->library()).starts_with("libgomp") &&
         process.threads_size() == 1 &&
         std::ranges::any_of(profile.processes(), [&](const v1::Process& parent) {
           return parent.pid() == process.ppid() && parent.command() == process.command();
         });
}

std::string Cure(const v1::Profile& profile, const Stops& stops, bool is_cycle,
                 bool lost_a_process) {
  const auto any = [&](const auto& test) { return std::ranges::any_of(stops, test); };
  if (any([&](const Stop* stop) { return WaitsForForkedTeam(profile, *stop); }))
    return "A child that is forked after its parent has used libgomp waits for threads that it "
           "does not have. Start children with spawn, not fork.";
  if (any([](const Stop* stop) {
        return stop->object != nullptr && stop->object->writes() &&
               KindOf(*stop->object) == ObjectKind::kPipe;
      }))
    return "Read the full pipe while waiting, as Python's communicate() does, or send it to a "
           "file.";
  if (lost_a_process)
    return "Find out what killed that process. For SIGKILL, look at the memory limit first.";
  if (any([](const Stop* stop) { return MpiCall(stop->frames) != nullptr; })) return kMpiCure;
  const bool all_mutexes = is_cycle && stops.size() > 1 && !any([](const Stop* stop) {
                             return KindOf(*stop->object) != ObjectKind::kMutex;
                           });
  return all_mutexes ? "Take these locks in the same order in every thread." : "";
}

}  // namespace

std::optional<v1::Finding> FindStuck(v1::Profile& profile) {
  const Standstill standstill(profile);
  Stops stops = standstill.FindCycle();
  const bool is_cycle = !stops.empty();
  if (!is_cycle) stops = standstill.FindHopeless();
  if (stops.empty() || (!is_cycle && ShortestOf(stops) < kPatience)) return std::nullopt;

  v1::Halt last;
  last.set_seconds(ShortestOf(stops));
  last.set_since_s(profile.stacks().standstill_s() - last.seconds());
  const v1::Process* main = MainProcess(profile);
  Halts halts;
  for (const Stop* stop : stops) {
    // Libraries' own threads wait all the time.
    const v1::Frame* line = OwnLine(stop->frames);
    if (is_cycle || IsMain(stop->whose) || (line != nullptr && IsUsersCode(*line)))
      (*halts.Add() = HaltOf(*stop, main)).MergeFrom(last);
  }
  if (!is_cycle) {
    halts = GroupByPlace(halts);
    if (profile.has_mpi()) *profile.mutable_mpi()->mutable_detail()->mutable_halts() = halts;
    if (RanksMayMeet(halts)) return std::nullopt;
  }
  v1::Finding finding = Describe(profile, halts, last, is_cycle ? "stuck in a deadlock" : "stuck");
  const v1::Process* killed = KilledAbout(profile, last.since_s());
  if (killed != nullptr)
    finding.set_evidence(fmt::format("Just before, {} {} was killed by {}. {}", killed->comm(),
                                     killed->pid(), SignalName(killed->exit_signal()),
                                     finding.evidence()));
  finding.set_change(Cure(profile, stops, is_cycle, killed != nullptr));
  return finding;
}

std::optional<v1::Finding> FindStuckRanks(const v1::Profile& profile) {
  const Halts& halts = profile.mpi().detail().halts();
  const Halts groups = GroupByPlace(halts);
  if (std::ranges::all_of(groups, &std::string::empty, &v1::Halt::function) || RanksMayMeet(groups))
    return std::nullopt;
  v1::Finding finding =
      Describe(profile, groups, *std::ranges::min_element(halts, {}, &v1::Halt::seconds), "stuck");
  finding.set_change(kMpiCure);
  return finding;
}

}  // namespace spind
