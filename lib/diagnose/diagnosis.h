#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "lib/catalog/runtimes.h"
#include "lib/profile/landmarks.h"

namespace spind {

// One copy of a runtime in one process. Threads that spin in any other file are a team too.
struct Team {
  // The runtime's row in the catalog.
  const Runtime& known() const { return RuntimeOf(RuntimeNamed(runtime->name())); }
  bool IsMpi() const { return known().family == RuntimeFamily::kMpi; }
  bool IsOwn() const { return RuntimeNamed(runtime->name()) == 0; }
  bool IsOpenMp() const { return known().family == RuntimeFamily::kOpenMp; }
  // Whether it is a BLAS that uses an OpenMP runtime's threads.
  bool RunsOnOpenMp() const { return runtime->threading() == "openmp"; }
  bool HasPool() const { return !workers.empty() && !IsMpi(); }
  double spin_s() const { return idle_s + sync_s; }
  // Empty if it is not set.
  std::string Setting(std::string_view name) const;
  // For example: "1 worker of libopenblas.so.0, started by `import numpy`".
  std::string DescribeWorkers() const;
  // How many workers it had at once.
  uint32_t WorkerCount() const;
  // OpenMP starts a team for each thread that calls it. These are those threads, by their ids, with
  // the sizes of their teams. Any other runtime has none.
  std::map<uint32_t, uint32_t> Callers() const;
  // The number of threads that a setting would change.
  uint32_t Width() const;
  // Marks up to this much spin as explained, sync spin first. Returns how much that was.
  double Claim(double seconds);
  // The work of one worker, on average.
  double WorkerWork() const;
  // Estimates the spin that came from waiting for members that had no CPU. The pool is not to blame
  // for that spin.
  double SpinFromPreemption() const;

  const v1::Runtime* runtime;
  const v1::Process* process;
  const v1::Thread* main;  // null if it has exited
  std::vector<const v1::Thread*> workers;
  // Spin that no finding has explained yet.
  double idle_s;
  double sync_s;
};
using Teams = std::vector<Team*>;

// Some of a thread's time, with its stack.
struct Stretch {
  const v1::StackTime& time;
  const ThreadOf& whose;
  const Frames& frames;
};

// A stretch of the path, or a wait that leads to one.
struct Leg : Stretch {
  const Leg* via = nullptr;  // the wait that led here
  bool explained = false;
};
using Legs = std::vector<Leg*>;

// A profile, arranged for diagnosis, and the findings so far.
class Diagnosis {
 public:
  explicit Diagnosis(const v1::Profile& profile);

  const v1::Profile& profile() const { return profile_; }
  double cpu_s() const { return CpuSeconds(profile_.time()); }
  const std::vector<ThreadOf>& threads() const { return threads_; }
  Teams TeamsWhere(const std::function<bool(const Team&)>& test);
  const Teams& TeamsOf(const v1::Process* process) { return by_process_[process]; }
  // Visits the time in one state, or all of it if no state is given.
  void ForEachStretch(std::optional<State> state,
                      const std::function<void(const Stretch&)>& visit) const;
  // The legs of the path that no finding has explained yet.
  Legs OpenLegs();

  // Whether a delay is at least this share of the wall time, and long enough to be felt.
  bool HoldsUp(double wall_s, double share) const;
  // Whether a cost is at least 5% of the job's CPU or wall time, and rests on enough samples.
  bool Matters(double cpu_s, double wall_s) const;
  v1::Finding& Add(std::string id, std::string owner, double cpu_s, double wall_s);
  const std::vector<v1::Finding>& findings() const { return findings_; }
  std::vector<v1::Finding> TakeFindings() { return std::move(findings_); }

 private:
  void AddOwnTeams(const v1::Process& process);
  void ReadPath();

  const v1::Profile& profile_;
  std::deque<v1::Runtime> own_runtimes_;
  std::map<uint32_t, Frames> frames_of_legs_;
  std::deque<Leg> waits_;
  std::deque<Leg> path_;
  std::vector<ThreadOf> threads_;
  std::vector<Team> teams_;
  std::map<const v1::Process*, Teams> by_process_;
  std::vector<v1::Finding> findings_;
};

double SpinOf(const Teams& teams);

// Returns how many of the teams' processes were alive at once, and at least 1.
uint32_t ProcessesAtOnce(const Teams& teams);

// Marks the teams' spin as explained.
void Explain(const Teams& teams);
void Explain(const Legs& legs);

double SecondsOf(const Legs& legs);

// The user's own line that a leg was at, or else the one that waited for it, or else the next best.
const v1::Frame* LineOf(const Leg& leg);
Tally LinesOf(const Legs& legs);

// Makes the heaviest line the finding's place. Returns words such as ", mostly in fit (job.py:3)".
std::string PlaceAt(const Tally& lines, v1::Finding& finding);

// "OpenBLAS", or "OpenBLAS and libgomp".
std::string TitlesOf(const Teams& teams);

// Adds to the finding the settings that limit these runtimes to `threads`. For a runtime with no
// such setting, it adds a change to the code.
void LimitThreads(const Teams& teams, uint32_t threads, v1::Finding& finding);

// Adds up seconds by thread. The largest sum of any one thread is the cost in wall time.
class ByThread {
 public:
  void Add(const Stretch& stretch, double share = 1);
  double total() const { return total_; }
  double most() const { return most_; }

 private:
  std::map<uint32_t, double> seconds_;
  double total_ = 0;
  double most_ = 0;
};

}  // namespace spind
