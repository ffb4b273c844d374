// Both findings here compare a crew's time on the path with the time that its work would take if it
// were shared evenly. What only the leader runs is a serial section, and the rest is unevenness.
#include "lib/diagnose/crews.h"
#include "lib/diagnose/findings.h"

namespace spind {
namespace {

// A task may sleep or read. Waits for threads, and for the next task, are not part of it.
bool IsBusy(const Stretch& stretch) {
  const WaitReason reason = ReasonOf(stretch.time);
  return StateOf(stretch.time) != State::kSpin && reason != WaitReason::kLock &&
         reason != WaitReason::kPipe && !stretch.time.unknown();
}

class Balance {
 public:
  explicit Balance(const Crew& crew) : crew_(crew) {}

  // Call this for all the members' time, and then AddLeg for their legs.
  void Add(const Stretch& stretch) {
    const bool leads = stretch.whose.thread == crew_.leader;
    const auto entry = leads ? crew_.EntryIn(stretch.frames) : stretch.frames.end();
    if (leads && entry == stretch.frames.end()) return;
    for (auto at = stretch.frames.begin(); at != entry; ++at)
      (leads ? callers_ : tasks_).insert(KeyOf(**at));
    if (!IsBusy(stretch)) return;
    busy_s_ += stretch.time.seconds();
    if (StateOf(stretch.time) != State::kWork) return;
    work_s_ += stretch.time.seconds();
    if (!leads) workers_s_ += stretch.time.seconds();
  }

  void AddLeg(Leg& leg) {
    // One member that feeds another is a pipeline.
    if (!IsBusy(leg) || (leg.via != nullptr && ReasonOf(leg.via->time) == WaitReason::kPipe &&
                         crew_.workers.contains(leg.via->whose.thread)))
      return;
    const bool leads = leg.whose.thread == crew_.leader;
    const auto entry = crew_.EntryIn(leg.frames);
    const bool alone = leads && entry == leg.frames.end();
    const v1::Frame* place =
        leads && StateOf(leg.time) == State::kWork
            ? SerialPlace(leg.frames, alone ? leg.frames.begin() : entry, alone)
            : nullptr;
    if (place != nullptr) {
      serial_legs_.push_back(&leg);
      serial_.Add(place, leg.time.seconds());
      if (alone) alone_s_ += leg.time.seconds();
    } else if (!alone) {
      uneven_legs_.push_back(&leg);
      const v1::Frame* task = TaskOf(leg.frames, entry);
      uneven_.Add(task != nullptr && IsEditable(*task) ? task : LineOf(leg), leg.time.seconds());
    }
  }

  void Judge(Diagnosis& diagnosis) const {
    constexpr double kShare = 0.12;
    constexpr double kShareOfAUsedCrew = 0.05;
    const double cpus = std::clamp(diagnosis.profile().cpus_allowed(), 1U, crew_.size);
    const double even_s = std::max((work_s_ + alone_s_) / cpus, (busy_s_ + alone_s_) / crew_.size);
    double lost_s = serial_.seconds() + uneven_.seconds() - even_s;
    const double serial_s = std::clamp(lost_s, 0.0, serial_.seconds() * (1 - 1 / cpus));
    lost_s -= serial_s;
    if (diagnosis.HoldsUp(serial_s, kShare) &&
        workers_s_ > kShareOfAUsedCrew * diagnosis.profile().wall_s())
      ReportSerial(diagnosis, serial_s);
    if (diagnosis.HoldsUp(lost_s, kShare)) ReportUneven(diagnosis, lost_s);
  }

 private:
  // The outermost of the user's functions that belongs to neither the crew's tasks nor its callers.
  // Null if there is none, or if a library does the work.
  const v1::Frame* SerialPlace(const Frames& frames, Frames::const_iterator from,
                               bool alone) const {
    const v1::Frame* line = OwnLine(frames);
    const v1::Frame* running = RunningFunction(frames);
    if (line == nullptr || !IsEditable(*line) ||
        (IsPython(*line) && (!alone || (running != line && IsInstalled(*running)))))
      return nullptr;
    const auto own =
        std::find_if(from + (alone ? 0 : 1), frames.end(), [&](const v1::Frame* frame) {
          return !IsPython(*line) && IsEditable(*frame) && !tasks_.contains(KeyOf(*frame)) &&
                 !callers_.contains(KeyOf(*frame));
        });
    return own != frames.end() ? *own : alone ? line : nullptr;
  }

  // The parallel region, or the function that a pool was given.
  const v1::Frame* TaskOf(const Frames& frames, Frames::const_iterator entry) const {
    const Frames own = OwnCallers(frames);
    if (own.empty()) return nullptr;
    if (crew_.team == nullptr)
      return IsEditable(*own.back()) && crew_.shared == nullptr ? own.front() : own.back();
    const auto task = std::find_first_of(entry, frames.end(), own.begin(), own.end());
    return task == frames.end() ? own.back() : *task;
  }

  std::string Members() const {
    if (crew_.process == nullptr) return Plural(crew_.size, "process", "processes");
    return Plural(crew_.size, "thread") +
           (crew_.team == nullptr
                ? ""
                : fmt::format(" of {}", RuntimeTitle(crew_.team->runtime->name())));
  }

  // While the job loses a second, the members wait for as many seconds as there are of them.
  double ClaimSpin(Diagnosis& diagnosis, double wall_s) const {
    double claimed_s = 0;
    for (Team* team : diagnosis.TeamsOf(crew_.process)) {
      if (crew_.team == nullptr ? team->IsOwn() : team == crew_.team)
        claimed_s += team->Claim(wall_s * crew_.size - claimed_s);
    }
    return claimed_s;
  }

  void ReportSerial(Diagnosis& diagnosis, double wall_s) const {
    v1::Finding& finding =
        diagnosis.Add("serial-section", "caller", ClaimSpin(diagnosis, wall_s), wall_s);
    finding.set_subject("A serial section");
    finding.set_evidence(fmt::format("One of {} works alone for {}{}, while the rest wait.",
                                     Members(), Duration(serial_.seconds()),
                                     PlaceAt(serial_, finding)));
    finding.set_change("Share that work among the threads too, or make it faster.");
    Explain(serial_legs_);
  }

  std::string CureFor(Diagnosis& diagnosis, const v1::Frame* task) const {
    for (const Team* other : diagnosis.TeamsOf(crew_.process)) {
      if (crew_.team != nullptr && other->known().family == RuntimeFamily::kTasks &&
          other->runtime->threading() == crew_.team->known().layer)
        return std::string(other->known().to_even_out);
    }
    if (crew_.process == nullptr || (task != nullptr && IsPython(*task) && crew_.team == nullptr))
      return "Hand out smaller tasks, as with chunksize=1, and the longest ones first.";
    if (task != nullptr && (!IsEditable(*task) || IsPython(*task)))
      return "That code is not your own. Try its options that divide the work in another way, or "
             "give it fewer threads.";
    return std::string((crew_.team == nullptr ? RuntimeOf(0) : crew_.team->known()).to_even_out);
  }

  void ReportUneven(Diagnosis& diagnosis, double wall_s) const {
    v1::Finding& finding =
        diagnosis.Add("uneven-team", "caller", ClaimSpin(diagnosis, wall_s), wall_s);
    finding.set_subject(fmt::format("Uneven work among {}", Members()));
    finding.set_evidence(
        fmt::format("The job waited {} for the slowest{}. Shared evenly, that work would take {}.",
                    Duration(uneven_.seconds()), PlaceAt(uneven_, finding),
                    Duration(uneven_.seconds() - wall_s)));
    finding.set_change(CureFor(diagnosis, uneven_.Heaviest()));
    Explain(uneven_legs_);
  }

  const Crew& crew_;
  std::set<FunctionKey> tasks_;
  std::set<FunctionKey> callers_;
  double busy_s_ = 0;
  double work_s_ = 0;
  double workers_s_ = 0;
  double alone_s_ = 0;
  Tally serial_;
  Tally uneven_;
  Legs serial_legs_;
  Legs uneven_legs_;
};

}  // namespace

void FindUnevenTeams(Diagnosis& diagnosis) {
  constexpr size_t kMostCrews = 4;
  std::map<const v1::Thread*, double> on_path;
  for (const Leg* leg : diagnosis.OpenLegs()) on_path[leg->whose.thread] += leg->time.seconds();
  const std::vector<Crew> crews = FindCrews(diagnosis);
  std::multimap<double, const Crew*, std::greater<>> by_time;
  for (const Crew& crew : crews) {
    double seconds = on_path[crew.leader];
    for (const v1::Thread* worker : crew.workers) seconds += on_path[worker];
    if (diagnosis.Matters(0, seconds)) by_time.emplace(seconds, &crew);
  }
  while (std::cmp_greater(by_time.size(), kMostCrews)) by_time.erase(std::prev(by_time.end()));
  for (const auto& entry : by_time) {
    const Crew* crew = entry.second;
    const auto belongs = [crew](const Stretch& stretch) {
      return stretch.whose.thread == crew->leader || crew->workers.contains(stretch.whose.thread);
    };
    Balance balance(*crew);
    diagnosis.ForEachStretch(std::nullopt, [&](const Stretch& stretch) {
      if (belongs(stretch)) balance.Add(stretch);
    });
    for (Leg* leg : diagnosis.OpenLegs()) {
      if (belongs(*leg)) balance.AddLeg(*leg);
    }
    balance.Judge(diagnosis);
  }
}

}  // namespace spind
