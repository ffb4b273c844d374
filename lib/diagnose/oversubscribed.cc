#include <cmath>
#include <set>

#include "lib/diagnose/findings.h"
#include "lib/diagnose/system_calls.h"
#include "lib/profile/roles.h"

namespace spind {
namespace {

using ThreadList = std::vector<const v1::Thread*>;

double AwakeSeconds(const v1::Thread* thread) {
  return CpuSeconds(thread->time()) + QueuedSeconds(*thread);
}

// How many of these threads are awake at once, if one that is awake for `whole_s` counts as 1.
uint32_t AwakeAtOnce(const ThreadList& threads, double whole_s) {
  double awake_s = 0;
  for (const v1::Thread* thread : threads) awake_s += AwakeSeconds(thread);
  return std::min(MostAtOnce(threads),
                  static_cast<uint32_t>(std::lround(awake_s / std::max(whole_s, 1e-3))));
}

// A pool that is never used costs no more than any idle pool.
bool IsInUse(const Team& team) {
  if (team.IsMpi()) return team.sync_s > 0;
  return team.HasPool() && team.main != nullptr &&
         (team.runtime->dispatches() > 0 || !team.runtime->dispatches_known());
}

// The threads that want CPUs: a team for each caller, and the job's other busy threads.
struct Demand {
  void AddProcess(const Team& largest) {
    mains.push_back(largest.main);
    if (!largest.IsMpi()) {
      members.insert(largest.workers.begin(), largest.workers.end());
      width = std::max(width, largest.Width());
    }
    ThreadList own;
    const std::map<uint32_t, uint32_t> teams = largest.Callers();
    double longest_s = 0;
    for (const v1::Thread& thread : largest.process->threads()) {
      if (!teams.contains(thread.tid())) continue;
      longest_s = std::max(longest_s, AwakeSeconds(own.emplace_back(&thread)));
    }
    members.insert(own.begin(), own.end());
    members.insert(largest.main);
    callers_each = std::max(callers_each, AwakeAtOnce(own, longest_s));
  }

  ThreadList mains;
  std::set<const v1::Thread*> members;
  uint32_t callers_each = 1;
  uint32_t width = 1;
};

// The pools that another pool's workers call. Each such call competes with the rest of that pool.
Teams FindInnerPools(const Diagnosis& diagnosis, const Teams& teams) {
  std::map<const v1::Thread*, const Team*> homes;
  std::multimap<const v1::Process*, Team*> pools;
  for (Team* team : teams) {
    if (!IsInUse(*team) || team->IsMpi() || team->IsOwn()) continue;
    pools.emplace(team->process, team);
    for (const v1::Thread* worker : team->workers) homes[worker] = team;
  }
  std::map<Team*, double> called_s;
  if (std::ranges::none_of(pools, [&](const auto& one) { return pools.count(one.first) > 1; }))
    return {};
  diagnosis.ForEachStretch(std::nullopt, [&](const Stretch& stretch) {
    const auto home = homes.find(stretch.whose.thread);
    if (home == homes.end()) return;
    for (auto [at, end] = pools.equal_range(stretch.whose.process); at != end; ++at) {
      const std::string& library = at->second->runtime->library();
      if (at->second != home->second &&
          std::ranges::count(stretch.frames, library, &v1::Frame::library) > 0)
        called_s[at->second] += stretch.time.seconds();
    }
  });
  Teams inner;
  for (const auto& [team, seconds] : called_s) {
    // A program may have told the pool to use one thread for those calls.
    if (diagnosis.Matters(0, 2 * seconds) &&
        diagnosis.Matters(team->sync_s + team->WorkerWork(), 0))
      inner.push_back(team);
  }
  return inner;
}

// Runtimes that see the crowd sleep early, and then their waste is in waking each other.
double HandOverSeconds(const Diagnosis& diagnosis, const Demand& demand) {
  double seconds = 0;
  diagnosis.ForEachStretch(State::kWork, [&](const Stretch& stretch) {
    if (demand.members.contains(stretch.whose.thread) && HandsOver(stretch.frames))
      seconds += stretch.time.seconds();
  });
  return seconds;
}

// Counts the CPUs of these threads only, since their launcher may be allowed more.
uint32_t CpusOf(const Diagnosis& diagnosis, const Demand& demand) {
  std::set<std::string_view> masks;
  uint32_t cpus = 0;
  for (const v1::Thread* thread : demand.members) {
    if (masks.insert(thread->cpus()).second) cpus += thread->cpus_allowed();
  }
  return std::max(1U, std::min(cpus, diagnosis.profile().cpus_allowed()));
}

uint32_t CountRivals(const Diagnosis& diagnosis, const Demand& demand, const Teams& teams) {
  std::set<const v1::Thread*> pooled = demand.members;
  for (const Team* team : teams) pooled.insert(team->workers.begin(), team->workers.end());
  ThreadList rivals;
  for (const ThreadOf& one : diagnosis.threads()) {
    if (one.thread != nullptr && !pooled.contains(one.thread) && !StandsBy(one))
      rivals.push_back(one.thread);
  }
  return AwakeAtOnce(rivals, diagnosis.profile().wall_s());
}

void AdviseOnProcesses(const Diagnosis& diagnosis, const Teams& teams, uint32_t cpus,
                       v1::Finding& finding) {
  // A launcher that knows of the crowd turns yielding on, in ways that we cannot read.
  bool yields = false;
  diagnosis.ForEachStretch(State::kSpin, [&](const Stretch& stretch) {
    yields = yields || SystemCallOf(stretch.frames) == "sched_yield";
  });
  for (const Team* team : teams) {
    const std::string_view variable = team->known().yield_variable;
    if (!variable.empty() && !yields) (*finding.mutable_env())[std::string(variable)] = "1";
  }
  finding.set_change(fmt::format("{} at most {}.",
                                 finding.env().empty() ? "Start" : "Better, start",
                                 Plural(cpus, "process", "processes")));
}

}  // namespace

void FindOversubscribed(Diagnosis& diagnosis) {
  constexpr double kShareOnRunqueue = 0.1;
  Demand demand;
  Teams teams;
  for (const v1::Process& process : diagnosis.profile().processes()) {
    const Team* largest = nullptr;
    const Teams& all = diagnosis.TeamsOf(&process);
    for (const Team* team : all) {
      if (IsInUse(*team) && (largest == nullptr || largest->IsMpi() ||
                             team->workers.size() > largest->workers.size()))
        largest = team;
    }
    if (largest == nullptr || largest->main == nullptr) continue;
    demand.AddProcess(*largest);
    teams.insert(teams.end(), all.begin(), all.end());
  }
  // A scheduler keeps spare threads, and runs only as many as there are CPUs.
  if (teams.empty() || std::ranges::any_of(teams, [](const Team* team) {
        return team->known().family == RuntimeFamily::kScheduler;
      }))
    return;
  const uint32_t cpus = CpusOf(diagnosis, demand);
  const uint32_t processes = std::max(1U, MostAtOnce(demand.mains));
  const uint32_t callers = processes * demand.callers_each;
  const uint32_t rivals = CountRivals(diagnosis, demand, teams);
  const Teams inner = FindInnerPools(diagnosis, teams);
  uint32_t threads = callers * demand.width + rivals;
  if (!inner.empty()) threads += processes * inner.front()->WorkerCount();
  // Fewer threads in each rank would not shorten the ranks' waits for each other.
  if (processes <= cpus || demand.width > 1)
    std::erase_if(teams, [](const Team* team) { return team->IsMpi(); });
  double cpu_s = 0;
  double runqueue_s = 0;
  double delay_s = 0;
  for (const v1::Thread* thread : demand.members) {
    cpu_s += CpuSeconds(thread->time());
    runqueue_s += QueuedSeconds(*thread);
    delay_s = std::max(delay_s, QueuedSeconds(*thread) + thread->time().spin_s());
  }
  // Rivals that run while the teams rest do no harm. So the teams must queue at least half as much
  // as they would if all ran together.
  const double excess = std::min(1.0, (static_cast<double>(threads) - cpus) / cpus);
  if (threads <= cpus ||
      runqueue_s <
          (threads - rivals <= cpus ? std::max(kShareOnRunqueue, excess) / 2 : kShareOnRunqueue) *
              cpu_s)
    return;
  const double waste_s = SpinOf(teams) + HandOverSeconds(diagnosis, demand);
  if (!diagnosis.Matters(waste_s, 0)) return;

  v1::Finding advice;
  LimitThreads(inner, 1, advice);
  Teams outer = teams;
  std::erase_if(outer, [&](Team* team) { return std::ranges::count(inner, team) > 0; });
  LimitThreads(outer, std::max(1U, (cpus - std::min(cpus, rivals)) / callers), advice);
  if (processes > cpus) AdviseOnProcesses(diagnosis, teams, cpus, advice);
  if (advice.env().empty() && advice.change().empty()) return;

  // While threads queue, every CPU is taken, so each second of waste displaces a second of work.
  v1::Finding& finding =
      diagnosis.Add("oversubscribed", "launcher", waste_s, std::min(waste_s / cpus, delay_s));
  finding.MergeFrom(advice);
  finding.set_subject(
      fmt::format("Running {} on {}", Plural(threads, "thread"), Plural(cpus, "CPU")));
  Explain(teams);
  std::erase_if(outer,
                [](const Team* team) { return !team->IsMpi() && team->runtime->threads() < 2; });
  finding.set_evidence(fmt::format(
      "{} of {} each in {}{}{}. They waited {} for a CPU, while others spun waiting for them.",
      demand.callers_each > 1 ? Plural(callers, "thread") + " lead teams"
                              : Plural(processes, "process", "processes"),
      Plural(demand.width, "thread"), TitlesOf(outer),
      inner.empty() ? "" : fmt::format(", which call {}'s own pool", TitlesOf(inner)),
      rivals == 0 ? "" : fmt::format(", beside {} of the job", Plural(rivals, "other busy thread")),
      Duration(runqueue_s)));
  Legs legs = diagnosis.OpenLegs();
  std::erase_if(legs, [&](const Leg* leg) { return !demand.members.contains(leg->whose.thread); });
  Explain(legs);
}

}  // namespace spind
