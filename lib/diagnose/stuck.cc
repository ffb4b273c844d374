#include <fmt/chrono.h>

#include <csignal>

#include "lib/diagnose/findings.h"
#include "lib/diagnose/standstill.h"
#include "lib/profile/roles.h"
#include "lib/profile/verdict.h"

namespace spind {
namespace {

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

std::string Sentence(const Stops& group, const v1::Process* main) {
  constexpr size_t kMostIds = 4;
  const ThreadOf& first = group[0]->whose;
  const bool ranks = std::ranges::all_of(group, [](const Stop* stop) {
    return stop->whose.process->has_rank() && IsMain(stop->whose);
  });
  std::vector<uint32_t> ids;
  for (const Stop* stop : group)
    ids.push_back(ranks ? stop->whose.process->rank() : stop->whose.thread->tid());
  std::ranges::sort(ids);
  ids.resize(std::min(kMostIds, ids.size()));
  const bool one = group.size() == 1;
  return fmt::format(
      "{} {}{} {}{}{}.",
      !ranks ? NameOf(first, main)
      : one  ? "Rank"
             : "Ranks",
      fmt::join(ids, ", "),
      group.size() > kMostIds ? fmt::format(" and {} more", group.size() - kMostIds) : "",
      group[0]->state() == State::kSpin ? "poll" : "wait", one ? "s" : "", WhereItWaits(*group[0]));
}

// Threads that wait at one place are a group. The smallest group is the likeliest cause.
std::vector<Stops> GroupByPlace(const Stops& stops) {
  std::map<std::string, size_t> places;
  std::vector<Stops> groups;
  for (const Stop* stop : stops) {
    // Libraries' own threads wait all the time.
    const v1::Frame* line = OwnLine(stop->frames);
    if (!IsMain(stop->whose) && (line == nullptr || !IsUsersCode(*line))) continue;
    const auto [place, is_new] = places.try_emplace(WhereItWaits(*stop), groups.size());
    (is_new ? groups.emplace_back() : groups[place->second]).push_back(stop);
  }
  std::ranges::stable_sort(groups, {}, &Stops::size);
  return groups;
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
  if (any([](const Stop* stop) { return MpiCall(stop->frames) != nullptr; }))
    return "Make every rank call the same collectives in the same order, and match each receive "
           "with a send.";
  const bool all_mutexes = is_cycle && stops.size() > 1 && !any([](const Stop* stop) {
                             return KindOf(*stop->object) != ObjectKind::kMutex;
                           });
  return all_mutexes ? "Take these locks in the same order in every thread." : "";
}

}  // namespace

std::optional<v1::Finding> FindStuck(const v1::Profile& profile) {
  constexpr double kPatience = 2;
  constexpr size_t kMostGroups = 6;
  const Standstill standstill(profile);
  Stops stops = standstill.FindCycle();
  const bool is_cycle = !stops.empty();
  if (!is_cycle) stops = standstill.FindHopeless();
  if (stops.empty() || (!is_cycle && ShortestOf(stops) < kPatience)) return std::nullopt;

  const double stuck_s = ShortestOf(stops);
  const double since_s = profile.stacks().standstill_s() - stuck_s;
  const v1::Process* main = MainProcess(profile);
  v1::Finding finding;
  finding.set_id(std::string(kStuck));
  finding.set_owner("caller");
  finding.set_wall_s(stuck_s);
  for (const Stop* stop : stops)
    finding.set_cpu_s(finding.cpu_s() + (stop->state() == State::kSpin ? stuck_s : 0));
  finding.set_cpu_s(std::min(finding.cpu_s(), profile.time().spin_s()));
  const auto since =
      static_cast<std::time_t>(std::clamp(profile.start_unix_s() + since_s, 0.0, 1e11));
  finding.set_subject(fmt::format("The job {} {} for {}, since {:%F %T %Z}",
                                  main != nullptr && main->exited() ? "was" : "has been",
                                  is_cycle ? "stuck in a deadlock" : "stuck", Duration(stuck_s),
                                  fmt::localtime(since)));

  std::vector<Stops> groups;
  for (const Stop* stop : stops) groups.push_back({stop});
  if (!is_cycle) groups = GroupByPlace(stops);
  std::vector<std::string> sentences;
  const v1::Process* killed = KilledAbout(profile, since_s);
  if (killed != nullptr)
    sentences.push_back(fmt::format("Just before, {} {} was killed by {}.", killed->comm(),
                                    killed->pid(), SignalName(killed->exit_signal())));
  for (size_t i = 0; i < std::min(kMostGroups, groups.size()); ++i)
    sentences.push_back(Sentence(groups[i], main));
  if (groups.size() > kMostGroups)
    sentences.push_back(
        fmt::format("Others wait at {}.", Plural(groups.size() - kMostGroups, "more place")));
  finding.set_evidence(fmt::format("{}", fmt::join(sentences, " ")));
  if (const v1::Frame* line = groups.empty() ? nullptr : OwnLine(groups[0][0]->frames))
    *finding.mutable_frame() = *line;
  finding.set_change(Cure(profile, stops, is_cycle, killed != nullptr));
  return finding;
}

}  // namespace spind
