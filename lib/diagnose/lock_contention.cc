#include <re2/re2.h>

#include <deque>
#include <set>

#include "lib/diagnose/findings.h"
#include "lib/diagnose/system_calls.h"

namespace spind {
namespace {

struct LockKind {
  std::string_view functions;  // a pattern for whole names, without leading underscores
  std::string_view title;
  std::string_view cure;
  // The function does so little that nearly all its time is the lock's.
  bool all_waste = false;
};

constexpr std::string_view kHoldLess =
    "Do less while holding it, or give each thread its own data and combine them at the end.";

constexpr std::array kLockKinds = {
    LockKind{"s?rand(om)?", "the lock inside rand",
             "Give each thread its own generator, as with rand_r or <random>.", true},
    LockKind{"(libc_)?(malloc|calloc|realloc|c?free|memalign)", "the lock inside malloc",
             "Reuse buffers, or free memory on the thread that allocated it. Do not lower "
             "MALLOC_ARENA_MAX."},
    LockKind{R"((GOMP_(critical(_name)?|atomic)_(start|end)|kmpc_(end_)?critical\w*)|)"
             R"(omp_(un)?set_(nest_)?lock_?|gomp_mutex_(un)?lock_slow)",
             "a critical section", "Do less inside it, or use a reduction."},
    LockKind{R"(pthread_(mutex|spin)_(un|timed|clock)?lock\w*|pthread_rwlock_(rd|wr|un)lock\w*|)"
             R"(lll_lock_(wait|wake)\w*|std::sys::.*::lock_contended.*)",
             "a mutex", kHoldLess},
};
constexpr LockKind kPythonLock = {"", "a Python lock", kHoldLess};

class Locks {
 public:
  // The lock whose functions the stack is in, or null.
  const LockKind* Of(const Stretch& stretch) {
    const LockKind* outermost = nullptr;
    const v1::Frame* caller = nullptr;
    bool contended = false;
    for (const v1::Frame* frame : stretch.frames) {
      if (KindOf(*frame) == FrameKind::kKernel) break;
      // The GIL and a condition variable each have a mutex, which is no lock of the program's.
      if (frame->name().find("pthread_cond_") != std::string::npos) return nullptr;
      const LockKind* kind = OfFrame(*frame);
      if (outermost == nullptr && kind == &kLockKinds.back() && caller != nullptr &&
          caller->interpreter())
        return nullptr;
      if (outermost == nullptr) outermost = kind;
      contended = contended || kind >= &kLockKinds[2];
      caller = frame;
    }
    if (outermost == nullptr) return WaitsForPythonLock(stretch) ? &kPythonLock : nullptr;
    return contended || outermost->all_waste ? outermost : nullptr;
  }

 private:
  // Events, queues and joins use the same locks, but from the standard library's own code.
  static bool WaitsForPythonLock(const Stretch& stretch) {
    if (ReasonOf(stretch.time) != WaitReason::kLock) return false;
    bool semaphore = false;
    for (const v1::Frame* frame : Frames(stretch.frames.rbegin(), stretch.frames.rend())) {
      if (IsPython(*frame)) return semaphore && IsUsersCode(*frame);
      if (IsOwnNative(*frame) || frame->name().starts_with("_queue_")) return false;
      semaphore = semaphore || (frame->name().find("sem_") != std::string::npos &&
                                KindOf(*frame) == FrameKind::kNative);
    }
    return false;
  }

  const LockKind* OfFrame(const v1::Frame& frame) {
    static const auto kPatterns = [] {
      std::deque<RE2> patterns;
      for (const LockKind& kind : kLockKinds)
        patterns.emplace_back(fmt::format("(__GI_)?_*({})(@.*)?", kind.functions));
      return patterns;
    }();
    const auto [entry, is_new] = of_frame_.try_emplace(&frame);
    for (size_t i = 0; is_new && !IsPython(frame) && i < kLockKinds.size(); ++i) {
      if (RE2::FullMatch(frame.name(), kPatterns[i])) entry->second = &kLockKinds.at(i);
    }
    return entry->second;
  }

  absl::flat_hash_map<const v1::Frame*, const LockKind*> of_frame_;
};

struct Contention {
  double cpu_s = 0;
  double waited_s = 0;
  double handing_over_s = 0;  // asleep, spinning or waking
  double on_path_s = 0;
  std::map<const v1::Process*, std::set<const v1::Thread*>> threads;
  Tally lines;
  Legs holding;
};

void Report(Diagnosis& diagnosis, const LockKind& kind, const Contention& lock) {
  constexpr double kShare = 0.1;
  uint32_t threads = 0;
  uint32_t in_a_process = 0;
  for (const auto& [process, own] : lock.threads) {
    const uint32_t count = MostAtOnce(std::vector(own.begin(), own.end()));
    threads += count;
    in_a_process = std::max(in_a_process, count);
  }
  // A lock that nobody sleeps or spins on is merely used.
  if (lock.handing_over_s < lock.cpu_s / 20) return;
  threads = std::max(2U, threads);
  const v1::Profile& profile = diagnosis.profile();
  const double least_s =
      std::max(0.0, profile.time().work_s() - lock.cpu_s) / std::max(1U, profile.cpus_allowed());
  const double wall_s =
      std::min({(lock.cpu_s + lock.waited_s) / threads, profile.wall_s() - least_s,
                lock.on_path_s + SecondsOf(lock.holding)});
  if (!diagnosis.HoldsUp(wall_s, kShare) || (in_a_process < 2 && lock.holding.empty())) return;
  v1::Finding& finding = diagnosis.Add("lock-contention", "caller", lock.cpu_s, wall_s);
  finding.set_subject(fmt::format("Contending for {}", kind.title));
  std::string holder;
  Tally running;
  for (const Leg* leg : lock.holding) running.Add(OwnLine(leg->frames), leg->time.seconds());
  if (const v1::Frame* line = running.Main(); line != nullptr && !kind.all_waste)
    holder = fmt::format(" Its holder mostly runs {}.", Label(*line));
  finding.set_evidence(fmt::format("{} spent {} waiting for it and handing it over{}.{}",
                                   Plural(threads, "thread"), Duration(lock.cpu_s + lock.waited_s),
                                   PlaceAt(lock.lines, finding), holder));
  finding.set_change(std::string(kind.cure));
  // The threads take turns, so all their time on the path is the lock's doing.
  Legs legs = diagnosis.OpenLegs();
  std::erase_if(legs, [&](const Leg* leg) { return !lock.threads.contains(leg->whose.process); });
  Explain(legs);
  double spin_s = lock.cpu_s;
  for (const auto& [process, own] : lock.threads) {
    for (Team* team : diagnosis.TeamsOf(process))
      spin_s -= team->Claim(std::min(spin_s, team->sync_s));
  }
}

}  // namespace

void FindLockContention(Diagnosis& diagnosis) {
  Locks locks;
  std::map<const LockKind*, Contention> by_kind;
  for (Leg* leg : diagnosis.OpenLegs()) {
    if (const LockKind* kind = locks.Of(*leg)) by_kind[kind].on_path_s += leg->time.seconds();
    if (const LockKind* kind = leg->via == nullptr ? nullptr : locks.Of(*leg->via))
      by_kind[kind].holding.push_back(leg);
  }
  if (by_kind.empty()) return;
  diagnosis.ForEachStretch(std::nullopt, [&](const Stretch& stretch) {
    const auto found = by_kind.find(locks.Of(stretch));
    if (found == by_kind.end()) return;
    Contention& lock = found->second;
    const State state = StateOf(stretch.time);
    const double seconds = stretch.time.seconds();
    (state == State::kWork || state == State::kSpin ? lock.cpu_s : lock.waited_s) += seconds;
    if (state == State::kSpin || state == State::kBlocked || HandsOver(stretch.frames))
      lock.handing_over_s += seconds;
    lock.threads[stretch.whose.process].insert(stretch.whose.thread);
    lock.lines.Add(OwnLine(stretch.frames), seconds);
  });
  for (const auto& [kind, lock] : by_kind) Report(diagnosis, *kind, lock);
}

}  // namespace spind
