#include "lib/diagnose/crews.h"

namespace spind {
namespace {

std::vector<const v1::Thread*> ListOf(const std::set<const v1::Thread*>& threads) {
  return {threads.begin(), threads.end()};
}

const v1::Thread* CreatorOf(const v1::Thread& worker, const v1::Process& process) {
  const uint32_t tid = worker.creator_tid() != 0 ? worker.creator_tid() : process.pid();
  const auto found = std::ranges::find(process.threads(), tid, &v1::Thread::tid);
  return found == process.threads().end() ? nullptr : &*found;
}

// The user cannot give work to a BLAS's threads, or change how it divides a call.
void AddTeams(Diagnosis& diagnosis, std::vector<Crew>& crews) {
  double served_s = 0;
  for (const v1::Call& call : diagnosis.profile().calls()) served_s += call.worker_s();
  const Teams teams = diagnosis.TeamsWhere([](const Team& team) {
    return team.HasPool() && (team.IsOpenMp() || team.known().family == RuntimeFamily::kTasks) &&
           !team.known().to_even_out.empty() && team.Callers().size() <= 1;
  });
  double worked_s = 0;
  for (const Team* team : teams) worked_s += team->WorkerWork() * team->WorkerCount();
  for (const Team* team : teams) {
    const bool serves_blas = std::ranges::any_of(diagnosis.TeamsOf(team->process), [&](auto* one) {
      return one->known().family == RuntimeFamily::kBlas &&
             one->runtime->threading() == team->known().layer;
    });
    if (serves_blas && served_s > worked_s / 2) continue;
    crews.push_back(
        {{team->workers.begin(), team->workers.end()},
         team->known().caller_sleeps ? nullptr : CreatorOf(*team->workers[0], *team->process),
         team->Width(),
         team->process,
         team});
  }
}

// The creator is one of the pool if it runs the function that the workers start in, or one in which
// they both work and wait.
void FindSharedFunctions(const Diagnosis& diagnosis, std::span<Crew> crews) {
  struct Use {
    const v1::Frame* frame = nullptr;
    double seconds = 0;
    bool shows_pool = false;
    size_t depth = 0;
    bool by_leader = false;
  };
  std::vector<std::map<FunctionKey, Use>> uses(crews.size());
  std::multimap<const v1::Thread*, size_t> crews_of;
  for (size_t i = 0; i < crews.size(); ++i) {
    crews_of.emplace(*crews[i].workers.begin(), i);
    crews_of.emplace(crews[i].leader, i);
  }
  diagnosis.ForEachStretch(std::nullopt, [&](const Stretch& stretch) {
    for (auto [at, end] = crews_of.equal_range(stretch.whose.thread); at != end; ++at) {
      const bool leads = crews[at->second].leader == stretch.whose.thread;
      const bool waits =
          StateOf(stretch.time) == State::kSpin || ReasonOf(stretch.time) == WaitReason::kLock;
      const Frames own = OwnCallers(stretch.frames);
      for (size_t depth = 0; depth < own.size(); ++depth) {
        Use& use = uses[at->second][KeyOf(*own[depth])];
        use.by_leader = use.by_leader || (leads && StateOf(stretch.time) == State::kWork);
        if (leads) continue;
        use = {own[depth], use.seconds + stretch.time.seconds(),
               use.shows_pool || waits || depth == 0, depth, use.by_leader};
      }
    }
  });
  for (size_t i = 0; i < crews.size(); ++i) {
    constexpr double kNearlyAll = 0.8;
    Crew& crew = crews[i];
    size_t depth = SIZE_MAX;
    for (const auto& [function, use] : uses[i]) {
      if (use.by_leader && use.shows_pool && use.depth < depth &&
          use.seconds > kNearlyAll * (*crew.workers.begin())->lifetime_s())
        crew.shared = use.frame, depth = use.depth;
    }
    if (crew.shared == nullptr) crew.leader = nullptr;
    crew.size = MostAtOnce(ListOf(crew.workers)) + (crew.leader == nullptr ? 0 : 1);
  }
}

void AddThreadPools(Diagnosis& diagnosis, std::vector<Crew>& crews) {
  std::map<std::pair<uint32_t, uint32_t>, ThreadOf> free_threads;
  for (const ThreadOf& one : diagnosis.threads()) {
    if (one.thread != nullptr) free_threads[{one.process->pid(), one.thread->tid()}] = one;
  }
  for (const Team* team : diagnosis.TeamsWhere([](const Team& one) { return !one.IsOwn(); })) {
    for (const v1::Thread& thread : team->process->threads()) {
      if (team->known().family == RuntimeFamily::kScheduler)
        free_threads.erase({team->process->pid(), thread.tid()});
    }
    for (const v1::Thread* worker : team->workers)
      free_threads.erase({team->process->pid(), worker->tid()});
  }
  const size_t first = crews.size();
  for (const v1::Pool& pool : diagnosis.profile().pools()) {
    Crew crew;
    for (const uint32_t tid : pool.tids()) {
      const auto found = free_threads.find({pool.pid(), tid});
      if (found == free_threads.end()) continue;
      crew.process = found->second.process;
      crew.workers.insert(found->second.thread);
    }
    // With no record of where they were started, threads may have only their first frame in common.
    if (pool.created_by().empty() || std::ranges::all_of(crew.workers, &v1::Thread::dormant))
      continue;
    crew.leader = CreatorOf(**crew.workers.begin(), *crew.process);
    crews.push_back(std::move(crew));
  }
  if (crews.size() > first) FindSharedFunctions(diagnosis, std::span(crews).subspan(first));
}

void AddProcessPools(const Diagnosis& diagnosis, std::vector<Crew>& crews) {
  std::map<std::pair<uint32_t, std::string_view>, std::vector<const v1::Process*>> siblings;
  for (const v1::Process& process : diagnosis.profile().processes()) {
    if (process.pid() != 0 && !process.launcher() && !process.has_rank() &&
        CpuSeconds(process.time()) > 0)
      siblings[{process.ppid(), process.comm()}].push_back(&process);
  }
  for (const auto& [key, processes] : siblings) {
    // A helper such as multiprocessing's tracker has another command line, and does no share.
    std::map<std::string, Crew> by_command;
    std::map<std::string, std::vector<std::pair<double, double>>> lives;
    for (const v1::Process* process : processes) {
      std::string command = process->command();
      std::erase_if(command, [](char c) { return c >= '0' && c <= '9'; });
      for (const v1::Thread& thread : process->threads())
        by_command[command].workers.insert(&thread);
      lives[command].emplace_back(process->start_s(), process->end_s());
    }
    for (auto& [command, crew] : by_command) {
      crew.size = MostAtOnce(lives[command]);
      crews.push_back(std::move(crew));
    }
  }
}

}  // namespace

Frames::const_iterator Crew::EntryIn(const Frames& frames) const {
  return std::ranges::find_if(frames, [this](const v1::Frame* frame) {
    // We do not call a stack serial if we cannot see all of it.
    if (KindOf(*frame) == FrameKind::kMarker) return true;
    return team != nullptr ? frame->library() == team->runtime->library()
                           : shared != nullptr && KeyOf(*frame) == KeyOf(*shared);
  });
}

std::vector<Crew> FindCrews(Diagnosis& diagnosis) {
  std::vector<Crew> crews;
  AddTeams(diagnosis, crews);
  AddThreadPools(diagnosis, crews);
  AddProcessPools(diagnosis, crews);
  std::erase_if(crews, [](const Crew& crew) { return crew.size < 2; });
  return crews;
}

}  // namespace spind
