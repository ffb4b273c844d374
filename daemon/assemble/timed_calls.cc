#include "daemon/assemble/timed_calls.h"

#include <fmt/format.h>

#include <cmath>

#include "daemon/assemble/stack_table.h"
#include "lib/names/pattern.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/sums.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

// The probes themselves take much of a call that is shorter than this.
constexpr double kShortestToScale = 20e-6;
constexpr int kMaxCallersOfTimed = 8;

double InSeconds(uint64_t ns) { return Seconds(Nanos(ns)); }

// What the samples show of one function.
struct Sampled {
  v1::Ledger time;
  std::map<const v1::Frame*, double> callers;
  const v1::Frame* inlined_in = nullptr;
  double inlined_s = 0;
};

using SampledFunctions = std::map<std::pair<std::string_view, std::string_view>, Sampled>;

// Python's line says more than the glue between it and the function.
const v1::Frame* CallerOf(const v1::Frame& frame, const v1::Frame& above, const v1::Frame* python) {
  if (KindOf(above) == FrameKind::kMarker) return nullptr;
  const bool is_near = above.library() == frame.library() && IsNamed(above);
  return python != nullptr && !is_near ? python : &above;
}

SampledFunctions ReadSamples(const v1::Stacks& stacks) {
  SampledFunctions functions;
  for (const v1::StackTime& time : stacks.times()) {
    const Frames frames = FramesWithInlined(stacks, time.node());
    std::set<std::pair<const Sampled*, bool>> seen;
    const v1::Frame* host = nullptr;
    const v1::Frame* python = nullptr;
    for (size_t i = 0; i < frames.size(); ++i) {
      if (IsPython(*frames[i])) python = frames[i];
      if (KindOf(*frames[i]) != FrameKind::kNative) continue;
      Sampled& sampled = functions[{frames[i]->name(), frames[i]->library()}];
      if (!frames[i]->inlined()) host = frames[i];
      if (!seen.emplace(&sampled, frames[i]->inlined()).second) continue;
      if (frames[i]->inlined()) {
        sampled.inlined_in = host;
        sampled.inlined_s += time.seconds();
        continue;
      }
      Add(sampled.time, StateOf(time), time.seconds());
      const v1::Frame* caller = i == 0 ? nullptr : CallerOf(*frames[i], *frames[i - 1], python);
      if (caller != nullptr) sampled.callers[caller] += time.seconds();
    }
  }
  return functions;
}

double SpinShare(const v1::Ledger& time) {
  return CpuSeconds(time) > 0 ? time.spin_s() / CpuSeconds(time) : 0;
}

v1::Ledger ToLedger(const abi::CallTime& time, double spin_share) {
  const uint64_t known = time.cpu_ns + time.runqueue_ns + time.blocked_ns;
  const double scale = known > 0 ? InSeconds(time.ns) / InSeconds(known) : 0;
  v1::Ledger ledger;
  ledger.set_work_s(scale * InSeconds(time.cpu_ns) * (1 - spin_share));
  ledger.set_spin_s(scale * InSeconds(time.cpu_ns) * spin_share);
  ledger.set_runqueue_s(scale * InSeconds(time.runqueue_ns));
  ledger.set_blocked_s(scale * InSeconds(time.blocked_ns));
  return ledger;
}

// Reads the thread's steps during the slowest call. Returns the share of its CPU time that was
// spin.
std::optional<double> DescribeSlowest(const abi::Timer& sums, const Slice& slice,
                                      v1::Timed& timed) {
  const Instant from = KernelTime(sums.slowest_began);
  const Instant until = from + Nanos(sums.slowest.ns);
  StackTable table(slice);
  for (const auto& [key, thread] : slice.threads) {
    if (key.first->process->pid != static_cast<pid_t>(sums.slowest_pid)) continue;
    for (const Step& step : thread.steps) {
      if (Raw(step.thread) != sums.slowest_thread || step.bucket == Step::kRetries ||
          step.until < from || step.from > until)
        continue;
      const Nanos weight = step.bucket == abi::kOnCpu
                               ? step.period
                               : std::min(step.until, until) - std::max(step.from, from);
      table.sums().AddTime(table.MomentOf(1, *key.first->process, step).what, Seconds(weight));
    }
  }
  const v1::Stacks& stacks = table.sums().stacks();
  v1::Ledger sampled;
  std::map<std::pair<State, WaitReason>, Tally> callees;
  for (const v1::StackTime& time : stacks.times()) {
    const Frames frames = FramesWithOwnInlined(stacks, time.node());
    const auto own = std::ranges::find(frames, timed.name(), &v1::Frame::name);
    Add(sampled, StateOf(time), time.seconds());
    callees[{StateOf(time), ReasonOf(time)}].Add(
        own == frames.end() ? nullptr : CalleeOf(frames, *own), time.seconds());
  }
  if (callees.empty()) return std::nullopt;
  const auto& [what, tally] =
      *std::ranges::max_element(callees, {}, [](auto& one) { return one.second.seconds(); });
  v1::PathPart& part = *timed.mutable_slowest();
  part.set_state(NameOf(what.first));
  part.set_reason(NameOf(what.second));
  if (const v1::Frame* callee = tally.Main()) *part.mutable_callee() = *callee;
  return SpinShare(sampled);
}

// While its probes were off, only samples saw the function. We take its calls then to be like those
// that we timed.
void Estimate(const Sampled& sampled, v1::Timed& timed) {
  const double sampled_s =
      CpuSeconds(sampled.time) + sampled.time.runqueue_s() + sampled.time.blocked_s();
  timed.set_estimated(true);
  if (timed.mean_s() < kShortestToScale || sampled_s <= timed.seconds() || timed.seconds() == 0) {
    timed.set_lower_bound(true);
  } else {
    const auto calls = static_cast<double>(timed.counted() - timed.untimed());
    timed.set_count(
        std::max<uint64_t>(timed.counted(), std::llround(calls * sampled_s / timed.seconds())));
  }
  if (sampled_s <= timed.seconds() && timed.mean_s() >= kShortestToScale) return;
  timed.set_seconds(sampled_s);
  *timed.mutable_time() = sampled.time;
}

void Describe(const TimedSums& function, const Sampled& sampled, const Slice& slice,
              double start_unix_s, v1::Timed& timed) {
  const abi::Timer& sums = function.sums;
  timed.set_count(std::max(sums.calls, sums.timed));
  timed.set_counted(timed.count());
  timed.set_untimed(timed.count() - sums.timed);
  timed.set_lower_bound(function.missed || sampled.inlined_s > 0);
  timed.set_seconds(InSeconds(sums.outer.ns));
  *timed.mutable_time() = ToLedger(sums.outer, SpinShare(sampled.time));
  for (const auto& [frame, seconds] : sampled.callers) {
    v1::Caller& caller = *timed.add_callers();
    *caller.mutable_frame() = *frame;
    caller.set_seconds(seconds);
  }
  KeepLargest(*timed.mutable_callers(), kMaxCallersOfTimed);
  for (int i = 0; i < abi::kDurationClasses; ++i) {
    if (sums.histogram[i] == 0) continue;
    v1::Interval& interval = *timed.add_histogram();
    interval.set_seconds(InSeconds(uint64_t{1} << i));
    interval.set_count(sums.histogram[i]);
  }
  if (sums.timed > 0) {
    timed.set_mean_s(InSeconds(sums.ns) / static_cast<double>(sums.timed));
    timed.set_min_s(InSeconds(sums.least_ns));
    timed.set_max_s(InSeconds(sums.slowest.ns));
    timed.set_slowest_start_s(
        std::max(0.0, UnixSeconds(KernelTime(sums.slowest_began)) - start_unix_s));
    timed.mutable_slowest()->set_seconds(timed.max_s());
    timed.mutable_slowest()->set_pid(sums.slowest_pid);
    timed.mutable_slowest()->set_tid(sums.slowest_tid);
    *timed.mutable_slowest_time() = ToLedger(
        sums.slowest, DescribeSlowest(sums, slice, timed).value_or(SpinShare(sampled.time)));
  }
  if (function.paused) Estimate(sampled, timed);
}

std::string DescribeInlined(std::string_view name, const Sampled& sampled) {
  return fmt::format(
      "{} is inlined in {}, where probes cannot see its calls. Samples give it {} there. "
      "`spinctl annotate` shows its lines; to time it, mark it noinline.",
      ShortName(name), Label(*sampled.inlined_in, false, false), Duration(sampled.inlined_s));
}

}  // namespace

void AddTimed(const TimedResults& results, const Slice& slice, v1::Profile& profile) {
  constexpr size_t kMostInlinedNotes = 3;
  for (const std::string& note : results.notes) profile.add_notes(note);
  if (results.functions.empty() && results.unmatched.empty()) return;
  SampledFunctions samples = ReadSamples(profile.stacks());
  size_t inlined = 0;
  for (const auto& [key, function] : results.functions) {
    v1::Timed& timed = *profile.add_timed();
    timed.set_name(key.first);
    timed.set_library(key.second);
    const Sampled& sampled = samples[{key.first, key.second}];
    Describe(function, sampled, slice, profile.start_unix_s(), timed);
    if (sampled.inlined_in != nullptr && ++inlined <= kMostInlinedNotes)
      profile.add_notes(DescribeInlined(key.first, sampled));
  }
  KeepLargest(*profile.mutable_timed(), profile.timed_size());
  for (const auto& [text, note] : results.unmatched) {
    const Pattern pattern(text);
    const auto found = std::ranges::find_if(samples, [&](const auto& entry) {
      return entry.second.inlined_in != nullptr && pattern.Matches(entry.first.first);
    });
    profile.add_notes(found == samples.end() ? note
                                             : DescribeInlined(found->first.first, found->second));
  }
}

}  // namespace spind
