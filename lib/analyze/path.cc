#include "lib/analyze/analyze.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

constexpr int kMaxPathParts = 30;
constexpr size_t kMaxCallers = 3;
constexpr size_t kMaxWaitsInChain = 64;

// A function that a line calls, directly or not.
struct Below {
  const v1::Frame* frame = nullptr;
  ptrdiff_t depth = 0;
  double seconds = 0;
};

// An entry or a link of the path, as a user would see it.
struct Spot {
  // What tells one part from another: the program, the state, the reason, the function, its line
  // and the kind of object or the MPI routine.
  using Key =
      std::tuple<std::string_view, State, WaitReason, FunctionKey, uint32_t, std::string_view>;

  const v1::StackTime* time;
  Key key;
  Frames own;  // it ends with the line, unless it is empty
  const v1::Frame* callee = nullptr;
  std::map<FunctionKey, Below> below;
};

template <typename Map>
auto Largest(const Map& seconds) {
  return std::ranges::max_element(seconds, {}, [](const auto& one) { return one.second; });
}

// Adds up the spots of one part.
struct PartSums {
  void Add(const Spot& spot, double seconds) {
    lines.Add(spot.own.empty() ? nullptr : spot.own.back(), seconds);
    callees.Add(spot.callee, seconds);
    for (const auto& [function, one] : spot.below)
      below.try_emplace(function, one).first->second.seconds += seconds;
    threads[spot.time->thread()] += seconds;
    objects[spot.time->object()] += seconds;
    inferred_s += spot.time->inferred() ? seconds : 0;
    for (size_t i = 0; i < kMaxCallers; ++i)
      callers[i].Add(i + 1 < spot.own.size() ? spot.own[spot.own.size() - i - 2] : nullptr,
                     seconds);
  }

  // The innermost function below the line that most of the time is in, if there is one.
  const v1::Frame* Callee() const {
    constexpr double kMost = 0.6;
    if (const v1::Frame* callee = callees.Main(kMost)) return callee;
    Below deepest;
    for (const auto& [function, one] : below) {
      if (one.seconds >= kMost * lines.seconds() && one.depth > deepest.depth) deepest = one;
    }
    return deepest.frame;
  }

  Tally lines;
  Tally callees;
  std::map<FunctionKey, Below> below;
  std::array<Tally, kMaxCallers> callers;  // the nearest first
  std::map<uint32_t, double> threads;
  std::map<uint32_t, double> objects;
  double inferred_s = 0;
};

class PathReader {
 public:
  explicit PathReader(const v1::Profile& profile)
      : stacks_(profile.stacks()), threads_(NumberThreads(profile)), main_(MainProcess(profile)) {}

  void Read(v1::Path& path) {
    std::map<Spot::Key, std::pair<PartSums, std::vector<const v1::StackTime*>>> parts;
    for (const v1::StackTime& time : stacks_.path()) {
      path.set_seconds(path.seconds() + time.seconds());
      if (time.inferred()) path.set_inferred_s(path.inferred_s() + time.seconds());
      if (time.unknown()) path.set_unknown_s(path.unknown_s() + time.seconds());
      const Spot spot = SpotOf(time, StateOf(time));
      auto& [sums, times] = parts[spot.key];
      sums.Add(spot, time.seconds());
      times.push_back(&time);
    }
    for (const auto& [key, entry] : parts) {
      v1::PathPart& part = *path.add_parts() = Describe(key, entry.first);
      AddChain(entry.second, part);
      if (!part.waits().empty() && part.waits(0).seconds() < part.seconds() / 10)
        part.clear_waits();
    }
    KeepLargest(*path.mutable_parts(), kMaxPathParts);
  }

 private:
  Spot SpotOf(const v1::StackTime& time, State own) const {
    const Frames frames = FramesWithOwnInlined(stacks_, time.node());
    const State state = time.unknown()                          ? State::kUnknown
                        : !PackageBeingImported(frames).empty() ? State::kImport
                                                                : own;
    Spot spot{&time,
              {threads_[time.thread()].process->comm(), state, WaitReason::kNone, {}, 0, ""}};
    // Where a thread lost its CPU says nothing about the cause.
    if (state != own || state == State::kRunqueue) return spot;
    auto& [program, unused, reason, function, line_number, object_name] = spot.key;
    reason = ReasonOf(time);
    spot.own = OwnCallers(FramesOf(stacks_, time.node()));
    const v1::Frame* line = spot.own.empty() ? nullptr : spot.own.back();
    spot.callee = line == nullptr            ? RunningFunction(frames)
                  : state == State::kBlocked ? WaitingCallOf(frames, line)
                                             : CalleeOf(frames, line);
    const v1::Frame* routine = MpiCall(frames);
    for (auto at = frames.rbegin(); routine == nullptr && at != frames.rend() && *at != line;
         ++at) {
      const v1::Frame& frame = **at;
      const bool telling =
          IsPython(frame) || (frame.interpreter() ? line == nullptr : IsOwnNative(frame));
      if (telling && IsNamed(frame)) spot.below[KeyOf(frame)] = {&frame, frames.rend() - at};
    }
    if (line != nullptr) function = KeyOf(*line);
    if (line != nullptr && (IsPython(*line) || state == State::kBlocked || routine != nullptr))
      line_number = line->line();
    if (const v1::Object* object = ObjectOf(stacks_, time);
        object != nullptr && reason == WaitReason::kPipe)
      object_name = object->kind();
    if (routine != nullptr) object_name = routine->name();
    return spot;
  }

  v1::PathPart Describe(const Spot::Key& key, const PartSums& sums) const {
    constexpr double kMost = 0.7;
    v1::PathPart part;
    part.set_seconds(sums.lines.seconds());
    part.set_inferred_s(sums.inferred_s);
    part.set_state(NameOf(std::get<State>(key)));
    part.set_reason(NameOf(std::get<WaitReason>(key)));
    const ThreadOf& chief = threads_[Largest(sums.threads)->first];
    part.set_pid(chief.process->pid());
    part.set_host(chief.process->host());
    part.set_tid(chief.thread->tid());
    part.set_threads(sums.threads.size());
    std::map<std::string, double> names;
    std::map<const v1::Process*, double> processes;
    for (const auto& [number, seconds] : sums.threads) {
      names[NameOf(threads_[number], main_)] += seconds;
      processes[threads_[number].process] += seconds;
    }
    part.set_who(Largest(names)->second >= kMost * part.seconds() ? Largest(names)->first
                 : Largest(processes)->second >= kMost * part.seconds()
                     ? NameOf(*Largest(processes)->first)
                 : chief.process->has_rank() ? "some rank"
                                             : chief.process->comm());
    if (const v1::Frame* line = sums.lines.Heaviest()) *part.mutable_frame() = *line;
    if (const v1::Frame* callee = sums.Callee()) *part.mutable_callee() = *callee;
    for (const Tally& callers : sums.callers) {
      if (callers.Main() == nullptr) break;
      *part.add_callers() = *callers.Main();
    }
    std::reverse(part.mutable_callers()->pointer_begin(), part.mutable_callers()->pointer_end());
    if (const auto [number, seconds] = *Largest(sums.objects);
        number != 0 && StateOf(part) == State::kBlocked) {
      *part.mutable_object() = stacks_.objects(static_cast<int>(number) - 1);
      if (seconds < part.seconds() / 2 && !part.object().name().empty())
        part.mutable_object()->mutable_name()->append(" and others");
    }
    return part;
  }

  // Launchers are left out, and so is the middle of a very long chain.
  std::vector<const Spot*> SpotsLeadingTo(uint32_t link) {
    std::vector<const Spot*> spots;
    for (const v1::StackTime* wait : ChainOf(stacks_, link)) {
      if (threads_[wait->thread()].process->launcher()) continue;
      // A thread that waits while it is on a runqueue has lost its CPU in the middle of a spin.
      if (!links_.contains(wait))
        links_.emplace(wait, SpotOf(*wait, StateOf(*wait) == State::kRunqueue ? State::kSpin
                                                                              : StateOf(*wait)));
      if (spots.size() == kMaxWaitsInChain) spots.pop_back();
      spots.push_back(&links_.at(wait));
    }
    return spots;
  }

  void AddChain(const std::vector<const v1::StackTime*>& times, v1::PathPart& part) {
    std::map<uint32_t, double> by_link;
    for (const v1::StackTime* time : times) by_link[time->link()] += time->seconds();
    std::map<std::vector<Spot::Key>, std::vector<PartSums>> chains;
    for (const auto& [link, seconds] : by_link) {
      const std::vector<const Spot*> spots = SpotsLeadingTo(link);
      if (spots.empty()) continue;
      std::vector<Spot::Key> keys(spots.size());
      std::ranges::transform(spots, keys.begin(), &Spot::key);
      std::vector<PartSums>& sums = chains[keys];
      sums.resize(spots.size());
      for (size_t i = 0; i < spots.size(); ++i) sums[i].Add(*spots[i], seconds);
    }
    const auto commonest = std::ranges::max_element(
        chains, {}, [](const auto& one) { return one.second[0].lines.seconds(); });
    for (size_t i = 0; commonest != chains.end() && i < commonest->first.size(); ++i)
      *part.add_waits() = Describe(commonest->first[i], commonest->second[i]);
  }

  const v1::Stacks& stacks_;
  const std::vector<ThreadOf> threads_;
  const v1::Process* main_;
  std::map<const v1::StackTime*, Spot> links_;
};

}  // namespace

void AddPath(v1::Profile& profile) {
  v1::Path path;
  PathReader(profile).Read(path);
  *profile.mutable_path() = std::move(path);
}

}  // namespace spind
