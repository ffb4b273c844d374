#include "lib/diagnose/diagnosis.h"

#include <fmt/format.h>

#include <set>

#include "lib/profile/words.h"

namespace spind {

std::string Team::Setting(std::string_view name) const {
  const auto found = process->settings().find(std::string(name));
  return found == process->settings().end() ? "" : found->second;
}

std::string Team::DescribeWorkers() const {
  return fmt::format("{} of {}{}", Plural(std::max(1U, runtime->threads()) - 1, "worker"),
                     FileName(runtime->library()),
                     runtime->started_by().empty() ? "" : ", started by " + runtime->started_by());
}

double Team::WorkerWork() const {
  double work_s = 0;
  for (const v1::Thread* worker : workers) work_s += worker->time().work_s();
  return work_s / std::max(1.0, runtime->threads() - 1.0);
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
  // Stand-ins list no runtimes. We assume that their processes were like the listed ones, and scale
  // up the teams' spin.
  std::map<std::pair<std::string_view, SpinKind>, std::pair<double, double>> listed_and_all;
  for (const v1::Spin& spin : profile.spin())
    listed_and_all[{spin.library(), KindOf(spin)}].second += spin.seconds();
  for (const Team& team : teams_) {
    listed_and_all[{team.runtime->library(), SpinKind::kIdle}].first += team.idle_s;
    listed_and_all[{team.runtime->library(), SpinKind::kSync}].first += team.sync_s;
  }
  for (Team& team : teams_) {
    by_process_[team.process].push_back(&team);
    for (auto [kind, spin_s] :
         {std::pair(SpinKind::kIdle, &team.idle_s), {SpinKind::kSync, &team.sync_s}}) {
      const auto [listed_s, all_s] = listed_and_all[{team.runtime->library(), kind}];
      if (listed_s > 0 && all_s > listed_s) *spin_s *= all_s / listed_s;
    }
  }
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

std::string TitlesOf(const Teams& teams) {
  std::vector<std::string_view> titles;
  for (const Team* team : teams) {
    const std::string_view title = RuntimeTitle(team->runtime->name());
    if (std::count(titles.begin(), titles.end(), title) == 0) titles.push_back(title);
  }
  return fmt::format("{}", fmt::join(titles, " and "));
}

void LimitThreads(const Teams& teams, uint32_t threads, v1::Finding& finding) {
  const auto set = [&](std::string_view name, uint32_t value) {
    (*finding.mutable_env())[std::string(name)] = std::to_string(value);
  };
  for (const Team* team : teams) {
    if (team->runtime->threads() <= threads) continue;
    const Runtime& known = team->known();
    if (known.openmp_overrides_threads && team->RunsOnOpenMp()) {
      set("OMP_NUM_THREADS", threads);
    } else if (!known.thread_variable.empty()) {
      set(known.thread_variable, threads);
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
