#include "lib/diagnose/diagnosis.h"

#include <fmt/format.h>

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "lib/profile/sums.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

// Unlike MostAtOnce, this ignores the moments in which new workers overlap those that they replace.
uint32_t UsuallyAtOnce(const std::vector<const v1::Thread*>& threads) {
  constexpr double kShareOfTime = 0.2;
  std::vector<std::pair<double, int>> changes;
  for (const v1::Thread* thread : threads) {
    changes.emplace_back(thread->start_s(), 1);
    changes.emplace_back(thread->start_s() + thread->lifetime_s(), -1);
  }
  std::ranges::sort(changes);
  std::map<int, double, std::greater<>> seconds_with;
  double all_s = 0;
  int alive = 0;
  for (size_t i = 0; i + 1 < changes.size(); ++i) {
    if ((alive += changes[i].second) <= 0) continue;
    seconds_with[alive] += changes[i + 1].first - changes[i].first;
    all_s += changes[i + 1].first - changes[i].first;
  }
  double passed_s = 0;
  for (const auto& [count, seconds] : seconds_with) {
    if ((passed_s += seconds) >= kShareOfTime * all_s) return count;
  }
  return MostAtOnce(threads);
}

}  // namespace

std::string Team::Setting(std::string_view name) const {
  const auto found = process->settings().find(std::string(name));
  return found == process->settings().end() ? "" : found->second;
}

std::string Team::DescribeWorkers() const {
  return fmt::format("{} of {}{}", Plural(WorkerCount(), "worker"), FileName(runtime->library()),
                     runtime->started_by().empty() ? "" : ", started by " + runtime->started_by());
}

uint32_t Team::WorkerCount() const {
  return std::max(1U, runtime->threads()) - (known().caller_sleeps ? 0 : 1);
}

std::map<uint32_t, uint32_t> Team::Callers() const {
  std::map<uint32_t, std::vector<const v1::Thread*>> by_creator;
  for (const v1::Thread* worker : workers) {
    if (IsOpenMp()) by_creator[worker->creator_tid()].push_back(worker);
  }
  std::map<uint32_t, uint32_t> callers;
  for (const auto& [tid, own] : by_creator) callers[tid] = UsuallyAtOnce(own) + 1;
  return callers;
}

uint32_t Team::Width() const {
  uint32_t width = 0;
  for (const auto& [tid, size] : Callers()) width = std::max(width, size);
  // A runtime that is linked into other code may have several pools, with different names.
  std::map<std::string, std::vector<const v1::Thread*>> by_name;
  for (const v1::Thread* worker : workers) {
    std::string name = worker->comm();
    std::erase_if(name, absl::ascii_isdigit);
    if (known().caller_sleeps) by_name[name].push_back(worker);
  }
  for (const auto& [name, own] : by_name) width = std::max(width, UsuallyAtOnce(own));
  return width == 0 ? runtime->threads() : width;
}

double Team::Claim(double seconds) {
  const double from_sync_s = std::clamp(seconds, 0.0, sync_s);
  const double from_idle_s = std::clamp(seconds - from_sync_s, 0.0, idle_s);
  sync_s -= from_sync_s;
  idle_s -= from_idle_s;
  return from_sync_s + from_idle_s;
}

double Team::WorkerWork() const {
  double work_s = 0;
  for (const v1::Thread* worker : workers) work_s += worker->time().work_s();
  return work_s / std::max(1U, WorkerCount());
}

double Team::SpinFromPreemption() const {
  if (runtime->dispatches_known() && runtime->dispatches() == 0) return 0;
  double runqueue_s = main == nullptr ? 0 : main->time().runqueue_s();
  for (const v1::Thread* worker : workers) runqueue_s += worker->time().runqueue_s();
  return runqueue_s;
}

Diagnosis::Diagnosis(const v1::Profile& profile)
    : profile_(profile), threads_(NumberThreads(profile)) {
  std::map<std::pair<uint32_t, uint32_t>, const v1::Thread*> by_id;
  std::map<uint32_t, const v1::Process*> processes;
  for (const v1::Process& process : profile.processes()) {
    processes[process.pid()] = &process;
    for (const v1::Thread& thread : process.threads())
      by_id[{process.pid(), thread.tid()}] = &thread;
  }
  for (const v1::Runtime& runtime : profile.runtimes()) {
    if (!processes.contains(runtime.pid())) continue;
    Team& team = teams_.emplace_back(Team{&runtime,
                                          processes[runtime.pid()],
                                          by_id[{runtime.pid(), runtime.pid()}],
                                          {},
                                          runtime.idle_spin_s(),
                                          runtime.sync_spin_s()});
    for (const uint32_t tid : runtime.tids()) {
      if (const v1::Thread* worker = by_id[{runtime.pid(), tid}]) team.workers.push_back(worker);
    }
  }
  for (const v1::Process& process : profile.processes()) AddOwnTeams(process);
  ReadPath();
  // Stand-ins list no runtimes. We assume that their processes were like the listed ones, and scale
  // up the teams' spin.
  std::map<std::pair<std::string_view, SpinKind>, std::pair<double, double>> listed_and_all;
  for (const v1::Spin& spin : profile.spin())
    listed_and_all[{spin.library(), KindOf(spin)}].second += spin.seconds();
  for (const Team& team : teams_) {
    if (team.IsOwn()) continue;
    listed_and_all[{team.runtime->library(), SpinKind::kIdle}].first += team.idle_s;
    listed_and_all[{team.runtime->library(), SpinKind::kSync}].first += team.sync_s;
  }
  for (Team& team : teams_) {
    by_process_[team.process].push_back(&team);
    for (auto [kind, spin_s] :
         {std::pair(SpinKind::kIdle, &team.idle_s), {SpinKind::kSync, &team.sync_s}}) {
      const auto [listed_s, all_s] = listed_and_all[{team.runtime->library(), kind}];
      if (listed_s > 0 && all_s > listed_s && !team.IsOwn()) *spin_s *= all_s / listed_s;
    }
  }
}

void Diagnosis::AddOwnTeams(const v1::Process& process) {
  std::map<std::string, std::vector<const v1::Thread*>> spinners;
  const v1::Thread* main = nullptr;
  for (const v1::Thread& thread : process.threads()) {
    if (IsMain({&process, &thread})) main = &thread;
    for (const v1::Spin& spin : thread.spin()) {
      if (spin.runtime() == RuntimeOf(0).name) spinners[spin.library()].push_back(&thread);
    }
  }
  for (auto& [library, threads] : spinners) {
    v1::Runtime& runtime = own_runtimes_.emplace_back();
    runtime.set_name(std::string(RuntimeOf(0).name));
    runtime.set_library(library);
    AddSpinOf(process, library, runtime);
    runtime.set_threads(MostAtOnce(threads));
    const bool main_spins = std::erase(threads, main) > 0;
    teams_.push_back(
        {&runtime, &process, main_spins ? main : nullptr, threads, 0, runtime.sync_spin_s()});
  }
}

void Diagnosis::ReadPath() {
  const v1::Stacks& stacks = profile_.stacks();
  const auto leg_of = [&](const v1::StackTime& time) {
    const auto [frames, is_new] = frames_of_legs_.try_emplace(time.node());
    if (is_new) frames->second = FramesOf(stacks, time.node());
    return Leg{{time, threads_[time.thread()], frames->second},
               time.link() == 0 ? nullptr : &waits_[time.link() - 1]};
  };
  for (const v1::StackTime& time : stacks.links()) waits_.push_back(leg_of(time));
  for (const v1::StackTime& time : stacks.path()) path_.push_back(leg_of(time));
}

Legs Diagnosis::OpenLegs() {
  Legs legs;
  for (Leg& leg : path_) {
    if (!leg.explained && !leg.time.unknown()) legs.push_back(&leg);
  }
  return legs;
}

bool Diagnosis::HoldsUp(double wall_s, double share) const {
  constexpr double kShortestDelay = 0.15;
  return wall_s >= std::max(kShortestDelay, share * profile_.wall_s()) && Matters(0, wall_s);
}

Teams Diagnosis::TeamsWhere(const std::function<bool(const Team&)>& test) {
  Teams teams;
  for (Team& team : teams_) {
    if (test(team)) teams.push_back(&team);
  }
  std::stable_sort(teams.begin(), teams.end(),
                   [](const Team* a, const Team* b) { return a->spin_s() > b->spin_s(); });
  return teams;
}

void Diagnosis::ForEachStretch(std::optional<State> state,
                               const std::function<void(const Stretch&)>& visit) const {
  for (const v1::StackTime& time : profile_.stacks().times()) {
    if (!state || StateOf(time) == *state)
      visit({time, threads_[time.thread()], FramesOf(profile_.stacks(), time.node())});
  }
}

bool Diagnosis::Matters(double cpu_s, double wall_s) const {
  constexpr double kShare = 0.05;
  constexpr double kSamples = 5;
  const double least_s =
      kSamples * this->cpu_s() / static_cast<double>(profile_.sampling().samples());
  return cpu_s >= std::max(kShare * this->cpu_s(), least_s) ||
         wall_s >= std::max(kShare * profile_.wall_s(), least_s);
}

v1::Finding& Diagnosis::Add(std::string id, std::string owner, double cpu_s, double wall_s) {
  v1::Finding& finding = findings_.emplace_back();
  finding.set_id(std::move(id));
  finding.set_owner(std::move(owner));
  finding.set_cpu_s(std::clamp(cpu_s, 0.0, this->cpu_s()));
  finding.set_wall_s(std::clamp(wall_s, 0.0, profile_.wall_s()));
  return finding;
}

double SpinOf(const Teams& teams) {
  double spin_s = 0;
  for (const Team* team : teams) spin_s += team->spin_s();
  return spin_s;
}

uint32_t ProcessesAtOnce(const Teams& teams) {
  std::set<const v1::Thread*> mains;
  for (const Team* team : teams) mains.insert(team->main);
  mains.erase(nullptr);
  return std::max(1U, MostAtOnce(std::vector(mains.begin(), mains.end())));
}

void Explain(const Teams& teams) {
  for (Team* team : teams) team->idle_s = team->sync_s = 0;
}

void Explain(const Legs& legs) {
  for (Leg* leg : legs) leg->explained = true;
}

double SecondsOf(const Legs& legs) {
  double seconds = 0;
  for (const Leg* leg : legs) seconds += leg->time.seconds();
  return seconds;
}

const v1::Frame* LineOf(const Leg& leg) {
  for (const Leg* one = &leg; one != nullptr; one = one->via) {
    const v1::Frame* line = OwnLine(one->frames);
    if (line != nullptr && IsEditable(*line) && !one->whose.process->launcher()) return line;
  }
  return OwnLine(leg.frames);
}

Tally LinesOf(const Legs& legs) {
  Tally lines;
  for (const Leg* leg : legs) lines.Add(LineOf(*leg), leg->time.seconds());
  return lines;
}

std::string PlaceAt(const Tally& lines, v1::Finding& finding) {
  constexpr double kLeastShare = 0.1;
  const v1::Frame* line = lines.Main(kLeastShare);
  if (line == nullptr) return "";
  *finding.mutable_frame() = *line;
  return fmt::format(", {} in {}", lines.Main(0.5) != nullptr ? "mostly" : "partly", Label(*line));
}

std::string TitlesOf(const Teams& teams) {
  std::vector<std::string_view> titles;
  for (const Team* team : teams) {
    const std::string_view title =
        team->IsOwn() ? FileName(team->runtime->library()) : RuntimeTitle(team->runtime->name());
    if (std::count(titles.begin(), titles.end(), title) == 0) titles.push_back(title);
  }
  return fmt::format("{}", fmt::join(titles, " and "));
}

void LimitThreads(const Teams& teams, uint32_t threads, v1::Finding& finding) {
  const auto set = [&](std::string_view name, uint32_t value) {
    (*finding.mutable_env())[std::string(name)] = std::to_string(value);
  };
  for (const Team* team : teams) {
    // Such a runtime tells OpenMP how many threads it wants.
    const bool overruled = team->IsOpenMp() && std::ranges::any_of(teams, [&](const Team* other) {
                             return other->process == team->process && other->RunsOnOpenMp() &&
                                    other->known().family == RuntimeFamily::kTasks;
                           });
    if (team->Width() <= threads || overruled) continue;
    const Runtime& known = team->known();
    const std::string_view variable = known.openmp_overrides_threads && team->RunsOnOpenMp()
                                          ? "OMP_NUM_THREADS"
                                          : known.thread_variable;
    const std::string now = variable.empty() ? "" : team->Setting(variable);
    if (uint32_t count = 0; absl::SimpleAtoi(now, &count) && count > 0 && count <= threads) {
      finding.set_change(fmt::format("The program overrides {}={}. Make it ask {} for {}.",
                                     variable, now, RuntimeTitle(known.name),
                                     Plural(threads, "thread")));
    } else if (!variable.empty() && now.empty() && team->process->settings_known() &&
               team->main != nullptr && threads > 1 && threads == team->main->cpus_allowed()) {
      // One thread for each CPU is the default already.
      finding.set_change(fmt::format("Make the program ask {} for only {}.",
                                     RuntimeTitle(known.name), Plural(threads, "thread")));
    } else if (!variable.empty()) {
      set(variable, threads);
    } else if (!known.to_limit_threads.empty()) {
      finding.set_change(fmt::format(fmt::runtime(known.to_limit_threads), threads));
    }
    const std::vector<std::string_view> loops = WordsOf(known.loop_variables);
    for (const std::string_view loop : loops) {
      if (!team->Setting(loop).empty()) set(loop, loop == loops.front() ? threads : 1);
    }
  }
}

void ByThread::Add(const Stretch& stretch, double share) {
  const double seconds = share * stretch.time.seconds();
  total_ += seconds;
  most_ = std::max(most_, seconds_[stretch.time.thread()] += seconds);
}

}  // namespace spind
