#include "lib/diagnose/standstill.h"

#include <re2/re2.h>

#include "lib/profile/roles.h"

namespace spind {
namespace {

// One kernel on a GPU can run for a long time.
bool WaitsForGpu(const Frames& frames) {
  static const RE2 kDriver("/lib(cuda|hsa|amdhip|ze_|OpenCL|nvidia)[^/]*$");
  return std::ranges::any_of(
      frames, [](const v1::Frame* frame) { return RE2::PartialMatch(frame->library(), kDriver); });
}

// MPI's own threads wait for messages from the launcher, and wake on timers.
bool IsMpiHelper(const Stop& stop) {
  static const RE2 kLibrary("/(mca_|lib(event|pmix|open-|uc[mpst]|fabric|psm|mpi))[^/]*$");
  const v1::Frame* line = OwnLine(stop.frames);
  return stop.whose.process->has_rank() && !IsMain(stop.whose) &&
         (line == nullptr ? stop.whose.thread->dormant()
                          : RE2::PartialMatch(line->library(), kLibrary));
}

}  // namespace

Standstill::Standstill(const v1::Profile& profile) {
  const std::vector<ThreadOf> threads = NumberThreads(profile);
  std::set<uint32_t> workers;
  for (const v1::Runtime& runtime : profile.runtimes())
    workers.insert(runtime.tids().begin(), runtime.tids().end());
  for (const v1::StackTime& time : profile.stacks().standstill()) {
    const ThreadOf& whose = threads[time.thread()];
    stops_.push_back({&time, whose, FramesOf(profile.stacks(), time.node()),
                      ObjectOf(profile.stacks(), time), workers.contains(whose.thread->tid())});
  }
  for (const Stop& stop : stops_) {
    by_tid_[stop.whose.thread->tid()] = &stop;
    if (!stop.in_pool) by_pid_[stop.whose.process->pid()].push_back(&stop);
  }
  const std::vector<int> parents = ParentsOf(profile);
  for (int i = 0; i < profile.processes_size(); ++i) {
    const v1::Process& process = profile.processes(i);
    if (process.launcher() || !by_pid_.contains(process.pid())) continue;
    ++programs_;
    for (int up = parents[i]; up >= 0 && profile.processes(up).launcher(); up = parents[up])
      launched_[profile.processes(up).pid()].insert(process.pid());
  }
}

// A launcher can pass on what comes from outside: from programs that it started on other nodes, or
// from its terminal to the programs that we see.
bool Standstill::RelaysOutside(uint32_t pid, const Stop& waiter) const {
  const auto threads = by_pid_.find(pid);
  if (threads == by_pid_.end() || !threads->second[0]->whose.process->launcher()) return false;
  const auto launched = launched_.find(pid);
  return launched == launched_.end() || (launched->second.contains(waiter.whose.process->pid()) &&
                                         std::ranges::any_of(threads->second, [](const Stop* one) {
                                           return one->reason() != WaitReason::kChild;
                                         }));
}

// A lone thread that reads a pipe of its own is waiting for a signal handler to write there.
bool Standstill::AwaitsSignal(const Stop& stop) const {
  const uint32_t own = stop.whose.process->pid();
  return !stop.object->writes() && stop.object->pids_size() == 1 && stop.object->pids(0) == own &&
         by_pid_.contains(own) && by_pid_.at(own).size() == 1;
}

// The only thread that can end the wait, if there is just one.
const Stop* Standstill::AwaitedBy(const Stop& stop) const {
  constexpr double kSettled = 0.05;
  const v1::Object* object = stop.object;
  if (object == nullptr || object->timed() || object->several() ||
      stop.time->seconds() < kSettled || AwaitsSignal(stop))
    return nullptr;
  if (object->tid() != 0)
    return by_tid_.contains(object->tid()) ? by_tid_.at(object->tid()) : nullptr;
  const auto other = object->pids_size() == 1 ? by_pid_.find(object->pids(0)) : by_pid_.end();
  return other != by_pid_.end() && other->second.size() == 1 ? other->second[0] : nullptr;
}

Stops Standstill::FindCycle() const {
  std::set<const Stop*> seen;
  for (const Stop& start : stops_) {
    Stops trail;
    const Stop* stop = &start;
    for (; stop != nullptr && seen.insert(stop).second; stop = AwaitedBy(*stop))
      trail.push_back(stop);
    trail.erase(trail.begin(), std::ranges::find(trail, stop));
    if (!trail.empty()) return trail;
  }
  return {};
}

bool Standstill::MayGoOn(const Stop& stop) const {
  if (WaitsForGpu(stop.frames)) return true;
  if (stop.state() == State::kSpin) return stop.reason() == WaitReason::kSleep;
  if (stop.state() != State::kBlocked || stop.object == nullptr || stop.object->timed())
    return true;
  switch (KindOf(*stop.object)) {
    case ObjectKind::kLock:
      return stop.object->shared() && programs_ == 1;
    case ObjectKind::kMutex:
    case ObjectKind::kThread:
      return false;
    case ObjectKind::kChild: {
      const auto is_child = [&](const Stop& other) {
        return other.whose.process->ppid() == stop.whose.process->pid();
      };
      // A child that we do not see may be another user's.
      return std::ranges::none_of(stops_, is_child) ||
             std::ranges::any_of(stops_, [&](const Stop& other) {
               return is_child(other) && RelaysOutside(other.whose.process->pid(), stop);
             });
    }
    case ObjectKind::kPipe:
    case ObjectKind::kSocket:
      return stop.object->pids().empty() || stop.object->name().empty() || AwaitsSignal(stop) ||
             std::ranges::any_of(stop.object->pids(),
                                 [&](uint32_t pid) { return RelaysOutside(pid, stop); });
    default:
      return true;
  }
}

Stops Standstill::FindHopeless() const {
  Stops hopeless;
  for (const Stop& stop : stops_) {
    if (stop.whose.process->launcher() || IsMpiHelper(stop)) continue;
    if (MayGoOn(stop)) return {};
    hopeless.push_back(&stop);
  }
  return hopeless;
}

}  // namespace spind
