#include <re2/re2.h>

#include <set>

#include "lib/diagnose/findings.h"
#include "lib/diagnose/system_calls.h"
#include "lib/profile/roles.h"
#include "lib/profile/verdict.h"

namespace spind {
namespace {

// A consumer waits for an item. A wait for the end of some work is not that.
bool AwaitsItem(const v1::Stacks& stacks, const Stretch& wait) {
  const WaitReason reason = ReasonOf(wait.time);
  const v1::Object* object = ObjectOf(stacks, wait.time);
  if (wait.whose.process->launcher() ||
      (reason != WaitReason::kLock && reason != WaitReason::kPipe) ||
      (object != nullptr && (object->writes() || KindOf(*object) == ObjectKind::kThread ||
                             KindOf(*object) == ObjectKind::kMutex)))
    return false;
  static const RE2 kForTheEnd("(?i)future|barrier|latch|join|wait_?(for_?)?all|communicate");
  if (std::ranges::any_of(wait.frames, [](const v1::Frame* frame) {
        return RE2::PartialMatch(frame->name(), kForTheEnd);
      }))
    return false;
  const v1::Frame* line = OwnLine(wait.frames);
  if (line == nullptr || !IsPython(*line) || reason == WaitReason::kPipe) return true;
  return std::ranges::any_of(wait.frames, [](const v1::Frame* frame) {
    return frame->file().ends_with("/queue.py") || frame->name().ends_with("__next__") ||
           frame->name().ends_with("IMapIterator.next");
  });
}

struct Hunger {
  Legs legs;
  Tally lines;
};

struct Appetite {
  double waited_s = 0;
  double worked_s = 0;  // on the items
};

// The path stays with a producer that sets the pace, even while the consumer works. So the path
// says where the consumer waits, but only its own stacks say for how long.
Appetite AppetiteOf(const Diagnosis& diagnosis, const v1::Thread* consumer, const v1::Frame* line) {
  Appetite appetite;
  diagnosis.ForEachStretch(std::nullopt, [&](const Stretch& stretch) {
    if (stretch.whose.thread != consumer) return;
    const v1::Frame* own = OwnLine(stretch.frames);
    if (own == line && AwaitsItem(diagnosis.profile().stacks(), stretch))
      appetite.waited_s += stretch.time.seconds();
    if (StateOf(stretch.time) == State::kWork && PackageBeingImported(stretch.frames).empty() &&
        !HandsOver(stretch.frames) && (line == nullptr || !IsPython(*line) || own != line))
      appetite.worked_s += stretch.time.seconds();
  });
  return appetite;
}

}  // namespace

void FindStarved(Diagnosis& diagnosis) {
  constexpr double kShare = 0.2;
  constexpr double kShareOnBusyCpus = 0.5;
  constexpr double kLeastWorkForWait = 0.03;
  // With less, the producers are a pool that does the job, and the consumer only collects results.
  constexpr double kLeastWorkOnBusyCpus = 0.25;
  constexpr uint64_t kFewestWaits = 10;
  const v1::Profile& profile = diagnosis.profile();
  std::set<const v1::Thread*> pooled;
  for (const Team* team : diagnosis.TeamsWhere([](const Team& one) { return !one.IsOwn(); }))
    pooled.insert(team->workers.begin(), team->workers.end());
  std::map<uint32_t, Hunger> by_consumer;
  absl::flat_hash_map<const Leg*, bool> for_items;
  for (Leg* leg : diagnosis.OpenLegs()) {
    if (pooled.contains(leg->whose.thread)) continue;
    // Take the first such wait. Later ones belong to helpers that only pass the items on.
    const Leg* first = nullptr;
    for (const Leg* wait = leg->via; wait != nullptr; wait = wait->via) {
      const auto [known, is_new] = for_items.try_emplace(wait);
      if (is_new)
        known->second = !pooled.contains(wait->whose.thread) && AwaitsItem(profile.stacks(), *wait);
      if (known->second) first = wait;
    }
    if (first == nullptr) continue;
    Hunger& hunger = by_consumer[first->time.thread()];
    hunger.legs.push_back(leg);
    hunger.lines.Add(OwnLine(first->frames), leg->time.seconds());
  }
  const auto worst = std::ranges::max_element(
      by_consumer, {}, [](const auto& one) { return one.second.lines.seconds(); });
  if (worst == by_consumer.end()) return;
  const ThreadOf& consumer = diagnosis.threads()[worst->first];
  const Hunger& hunger = worst->second;
  const auto [waited_s, worked_s] = AppetiteOf(diagnosis, consumer.thread, hunger.lines.Heaviest());
  const double wall_s = std::min(waited_s, hunger.lines.seconds());
  const double idle_cpus = (profile.cpus().idle_s() + profile.time().spin_s()) / profile.wall_s();
  const bool more_fit = idle_cpus >= 0.5;
  // A native thread that waits while others fill the CPUs looks just like the leader of a team.
  const v1::Frame* line = hunger.lines.Heaviest();
  if (!more_fit && (line == nullptr || !IsPython(*line))) return;
  // If the CPUs are busy, the consumer would spend much of its wait in a queue anyway.
  if (!diagnosis.HoldsUp(wall_s, more_fit ? kShare : kShareOnBusyCpus) ||
      consumer.process->counters().voluntary_switches() < kFewestWaits ||
      worked_s < (more_fit ? kLeastWorkForWait : kLeastWorkOnBusyCpus) * wall_s)
    return;

  // The path's parts already say what each thread ran.
  std::set<uint32_t> producers;
  for (const Leg* leg : hunger.legs) producers.insert(leg->whose.thread->tid());
  const auto part = std::ranges::find_if(profile.path().parts(), [&](const v1::PathPart& one) {
    return producers.contains(one.tid()) && !one.waits().empty();
  });
  v1::Finding& finding = diagnosis.Add("starved", "caller", 0, wall_s);
  finding.set_subject("Waiting for a slow producer");
  finding.set_evidence(fmt::format(
      "{} waited {} for its input{}.{}", NameOf(consumer, MainProcess(profile)), Duration(wall_s),
      PlaceAt(hunger.lines, finding),
      part == profile.path().parts().end() ? "" : fmt::format(" Meanwhile {}.", Doing(*part))));
  finding.set_change(
      more_fit
          ? fmt::format("Make the producer faster, or start more of them: {:.1f} of {} were free.",
                        idle_cpus, Plural(profile.cpus_allowed(), "CPU"))
          : "Make the producer faster. More of them would not fit: the CPUs are busy.");
  Explain(hunger.legs);
}

}  // namespace spind
