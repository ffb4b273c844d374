#include "lib/diagnose/findings.h"

namespace spind {
namespace {

// Python's own locks are semaphores. Only the GIL is a condition variable that the interpreter
// waits on.
bool WaitsForGil(const Frames& frames) {
  for (size_t i = frames.size(); i > 1 && !IsPython(*frames[i - 1]); --i) {
    const std::string& name = frames[i - 1]->name();
    if (frames[i - 2]->interpreter() && !frames[i - 1]->interpreter())
      return name.find("pthread_cond_timedwait") != std::string::npos ||
             name.find("pthread_cond_wait") != std::string::npos;
  }
  return false;
}

struct Contender {
  double waited_s = 0;
  double kept_waiting_s = 0;
  Tally work;
};

}  // namespace

void FindGil(Diagnosis& diagnosis) {
  std::map<const v1::Process*, std::map<uint32_t, Contender>> processes;
  diagnosis.ForEachStretch(State::kBlocked, [&](const Stretch& stretch) {
    if (!WaitsForGil(stretch.frames)) return;
    auto& contenders = processes[stretch.whose.process];
    contenders[stretch.time.thread()].waited_s += stretch.time.seconds();
    if (stretch.time.woken_by() != 0)
      contenders[stretch.time.woken_by()].kept_waiting_s += stretch.time.seconds();
  });
  diagnosis.ForEachStretch(State::kWork, [&](const Stretch& stretch) {
    const auto found = processes.find(stretch.whose.process);
    const v1::Frame* line = OwnLine(stretch.frames);
    if (found != processes.end() && line != nullptr && IsPython(*line) &&
        ImportsIn(stretch.frames).empty())
      found->second[stretch.time.thread()].work.Add(line, stretch.time.seconds());
  });

  v1::Finding worst;
  for (const auto& [process, contenders] : processes) {
    double work_s = 0;
    double most_work_s = 0;
    double waited_s = 0;
    double longest_s = 0;
    double main_s = 0;
    uint64_t waiters = 0;
    const std::pair<const uint32_t, Contender>* holder = nullptr;
    for (const auto& entry : contenders) {
      const Contender& one = entry.second;
      work_s += one.work.seconds();
      most_work_s = std::max(most_work_s, one.work.seconds());
      waited_s += one.waited_s;
      longest_s = std::max(longest_s, one.waited_s);
      if (diagnosis.threads()[entry.first].thread->tid() == process->pid()) main_s = one.waited_s;
      if (diagnosis.Matters(0, one.waited_s)) ++waiters;
      const auto hold = [](const Contender& c) { return c.kept_waiting_s + c.work.seconds(); };
      if (holder == nullptr || hold(one) > hold(holder->second)) holder = &entry;
    }
    // A helper thread that waits a lot and does little work delays nobody. The main thread's wait
    // always counts.
    const double apart_s =
        std::max(most_work_s, work_s / std::max(1U, diagnosis.profile().cpus_allowed()));
    const double lost_s = std::max(std::min(longest_s, work_s - apart_s), main_s);
    if (holder == nullptr || lost_s <= worst.wall_s()) continue;
    worst.set_wall_s(lost_s);
    const v1::Frame* line = holder->second.work.Heaviest();
    if (line != nullptr) *worst.mutable_frame() = *line;
    worst.set_evidence(fmt::format("{} waited {} for it. Thread {} held it most{}.",
                                   Plural(waiters, "thread"), Duration(waited_s),
                                   diagnosis.threads()[holder->first].thread->tid(),
                                   line != nullptr ? ", in " + Label(*line) : ""));
  }
  if (!diagnosis.HoldsUp(worst.wall_s(), 0)) return;
  v1::Finding& finding = diagnosis.Add("gil", "caller", 0, worst.wall_s());
  finding.MergeFrom(worst);
  finding.set_subject("Queueing for Python's GIL");
  finding.set_change("Use processes (ProcessPoolExecutor), or code that releases the GIL.");
  Legs legs = diagnosis.OpenLegs();
  std::erase_if(legs, [&](const Leg* leg) { return !processes.contains(leg->whose.process); });
  Explain(legs);
}

}  // namespace spind
