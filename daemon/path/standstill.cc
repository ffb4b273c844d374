#include <optional>

#include "daemon/path/path.h"
#include "lib/profile/roles.h"

namespace spind {
namespace {

// Where in its own code a thread polls. A loop of the program's own covers several lines.
std::vector<std::pair<std::string_view, uint32_t>> SiteOf(const Frames& frames) {
  std::vector<std::pair<std::string_view, uint32_t>> site;
  for (const v1::Frame* frame : OwnCallers(frames)) site.emplace_back(frame->name(), frame->line());
  if (const v1::Frame* call = MpiCall(frames)) {
    site.emplace_back(call->name(), 0);
  } else if (!site.empty()) {
    site.back().second = 0;
  }
  return site;
}

bool ReadsClock(const Frames& frames) {
  return std::ranges::any_of(frames,
                             [](const v1::Frame* frame) { return frame->library() == "[vdso]"; });
}

// How long a thread has only polled at one place. An MPI library does some chores as it polls.
v1::StackTime SpinUntil(const Track& track, Instant time, const v1::Stacks& stacks) {
  constexpr int kFewestSamples = 6;
  constexpr int kSamplesPerChore = 20;
  StackSums::Key what{track.number, 0, State::kWork, WaitReason::kNone};
  auto sample =
      std::make_reverse_iterator(std::ranges::upper_bound(track.samples, time, {}, &Moment::from));
  if (sample == track.samples.rend()) return StackSums::ToMessage(what, 0);
  const auto site = SiteOf(FramesOf(stacks, what.node = sample->what.node));
  int spins = 0;
  int chores = 0;
  Instant since = time;
  for (; sample != track.samples.rend(); ++sample) {
    const Frames frames = FramesOf(stacks, sample->what.node);
    const bool in_mpi = MpiCall(frames) != nullptr;
    const bool polls = sample->what.state == State::kSpin;
    if (SiteOf(frames) != site || (!polls && (!in_mpi || ++chores > 2 + spins / kSamplesPerChore)))
      break;
    if (!polls) continue;
    if (++spins == 1) what.node = sample->what.node;
    if (!in_mpi && ReadsClock(frames)) what.reason = WaitReason::kSleep;
    since = sample->from;
  }
  if (spins < kFewestSamples) return StackSums::ToMessage(what, 0);
  what.state = State::kSpin;
  return StackSums::ToMessage(what, Seconds(time - since));
}

v1::StackTime StopOf(const Track& track, Instant time, const v1::Stacks& stacks) {
  const Moment* moment = track.At(time);
  if (moment != nullptr && moment->what.state == State::kBlocked)
    return StackSums::ToMessage(moment->what, Seconds(time - moment->from));
  return SpinUntil(track, time, stacks);
}

}  // namespace

// A job that is killed takes a moment to go, so we look for the longest standstill just before
// that.
void FindStandstill(const Tracks& tracks, v1::Stacks& stacks) {
  constexpr double kTeardown = 1.5;
  const v1::Profile& profile = tracks.profile();
  const v1::Process* main = MainProcess(profile);
  if (main == nullptr) return;
  // A script goes on after its longest step.
  for (const v1::Process& process : profile.processes()) {
    if (process.pid() == profile.pid() && process.end_s() - main->end_s() > kTeardown)
      main = &process;
  }
  std::vector<double> ends_s = {profile.wall_s() - 1e-6};
  if (main->exited() && (profile.wall_s() - main->end_s() < kTeardown ||
                         std::ranges::all_of(profile.processes(), &v1::Process::exited))) {
    if (main->exit_signal() == 0 && main->exit_status() == 0) return;
    double first_gone_s = main->end_s();
    for (const Track& track : tracks.all()) {
      const double end_s = track.whose.thread->end_s();
      if (IsMain(track.whose) && end_s > main->end_s() - kTeardown)
        first_gone_s = std::min(first_gone_s, end_s);
    }
    ends_s.clear();
    for (const double before_s : {0.002, 0.02, 0.1, 0.3, 1.0})
      ends_s.push_back(first_gone_s - before_s);
  }
  double longest_s = -1;
  for (const double end_s : ends_s) {
    Times stops;
    std::optional<double> still_s;
    for (const Track& track : tracks.all()) {
      if (!track.IsAlive(tracks.TimeAt(end_s))) continue;
      const double seconds = (*stops.Add() = StopOf(track, tracks.TimeAt(end_s), stacks)).seconds();
      if (IsMain(track.whose) && !track.whose.process->launcher())
        still_s = std::min(seconds, still_s.value_or(seconds));
    }
    if (still_s.value_or(0) <= longest_s) continue;
    longest_s = still_s.value_or(0);
    stacks.mutable_standstill()->Swap(&stops);
    stacks.set_standstill_s(end_s);
  }
}

}  // namespace spind
