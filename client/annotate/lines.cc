// Adds up a function's time by line, from the stacks.
#include <fmt/format.h>

#include <optional>
#include <set>

#include "client/annotate/annotation.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/sums.h"

namespace spinctl {
namespace {

using spind::Frames;
using spind::Tally;
using LineKey = std::pair<std::string_view, uint32_t>;

struct LineSums {
  spind::v1::Ledger time;
  spind::v1::Ledger own;
  std::map<spind::FunctionKey, Tally> callees;
  std::map<std::string, double> waits;
  // What the threads that it waited for ran meanwhile, from the path.
  Tally meanwhile;
  std::map<std::string, double> runners;
};

// The first function that a frame called, as the user sees it. The kernel, the interpreter and the
// system's inlined functions work for their callers.
const spind::v1::Frame* FirstCallee(const Frames& frames, size_t depth) {
  const bool is_python = spind::IsPython(*frames[depth]);
  const auto below = frames.begin() + static_cast<ptrdiff_t>(depth) + 1;
  const auto first = std::find_if(below, frames.end(), [&](const spind::v1::Frame* frame) {
    return KindOf(*frame) != FrameKind::kKernel && !(is_python && frame->interpreter()) &&
           (!frame->inlined() || spind::IsOwnInlined(*frame));
  });
  if (first == frames.end()) return nullptr;
  const auto named = std::find_if(first, frames.end(), [](const spind::v1::Frame* frame) {
    return KindOf(*frame) != FrameKind::kKernel && !frame->inlined() && spind::IsNamed(*frame);
  });
  return spind::IsNamed(**first) || named == frames.end() ? *first : *named;
}

class LineReader {
 public:
  LineReader(const Profile& profile, Annotation& annotation)
      : stacks_(profile.stacks()),
        threads_(spind::NumberThreads(profile)),
        annotation_(annotation) {
    for (const spind::v1::Frame& frame : stacks_.frames()) {
      if (spind::KeyOf(frame) == spind::KeyOf(annotation.function)) own_frames_.insert(&frame);
    }
    for (const spind::v1::StackTime& time : stacks_.times()) Add(time);
    for (const spind::v1::StackTime& time : stacks_.path()) AddCause(time);
  }

  void Write() {
    for (const auto& [key, sums] : lines_) {
      if (key.second != 0)
        annotation_.lines.push_back(
            {std::string(key.first), key.second, "", sums.time, sums.own, DetailsOf(sums)});
    }
  }

 private:
  // In a recursive stack, only the innermost call's line has the time. The lines then add up to the
  // function.
  std::optional<size_t> DepthIn(const Frames& frames) const {
    const auto found = std::find_if(frames.rbegin(), frames.rend(),
                                    [&](const auto* frame) { return own_frames_.contains(frame); });
    return found == frames.rend() ? std::nullopt : std::optional<size_t>(frames.rend() - found - 1);
  }

  void Add(const spind::v1::StackTime& time) {
    const Frames frames = spind::FramesWithInlined(stacks_, time.node());
    const auto depth = DepthIn(frames);
    if (!depth) return;
    LineSums& sums = lines_[{frames[*depth]->file(), frames[*depth]->line()}];
    const spind::v1::Frame* callee = FirstCallee(frames, *depth);
    for (auto* ledger : {&sums.time, &annotation_.time})
      spind::Add(*ledger, StateOf(time), time.seconds());
    if (callee == nullptr) {
      for (auto* ledger : {&sums.own, &annotation_.own})
        spind::Add(*ledger, StateOf(time), time.seconds());
    } else {
      sums.callees[spind::KeyOf(*callee)].Add(callee, time.seconds());
    }
    if (StateOf(time) != State::kBlocked) return;
    sums.waits[WaitText(State::kBlocked, ReasonOf(time), spind::ObjectOf(stacks_, time))] +=
        time.seconds();
  }

  void AddCause(const spind::v1::StackTime& time) {
    for (const spind::v1::StackTime* wait : spind::ChainOf(stacks_, time.link())) {
      const Frames frames = spind::FramesWithInlined(stacks_, wait->node());
      const auto depth = DepthIn(frames);
      if (!depth || StateOf(time) != State::kWork) continue;
      LineSums& sums = lines_[{frames[*depth]->file(), frames[*depth]->line()}];
      sums.meanwhile.Add(spind::RunningFunction(spind::FramesOf(stacks_, time.node())),
                         time.seconds());
      sums.runners[threads_[time.thread()].thread->comm()] += time.seconds();
      break;
    }
  }

  static std::vector<std::string> DetailsOf(const LineSums& sums) {
    constexpr double kShareOfLine = 0.1;
    constexpr size_t kMostCallees = 2;
    const double least_s = kShareOfLine * TotalSeconds(sums.time);
    const auto largest = [](const auto& seconds) {
      return *std::ranges::max_element(seconds, {}, [](auto& one) { return one.second; });
    };
    std::vector<const Tally*> callees;
    for (const auto& [key, tally] : sums.callees) {
      if (tally.seconds() > least_s) callees.push_back(&tally);
    }
    std::ranges::stable_sort(callees, std::greater(), &Tally::seconds);
    std::vector<std::string> details;
    for (size_t i = 0; i < std::min(kMostCallees, callees.size()); ++i)
      details.push_back(fmt::format("{} in {}", Duration(callees[i]->seconds()),
                                    Label(*callees[i]->Heaviest(), false, false)));
    if (!sums.waits.empty() && largest(sums.waits).second > least_s)
      details.push_back(fmt::format("{} blocked: {}", Duration(largest(sums.waits).second),
                                    largest(sums.waits).first));
    if (const spind::v1::Frame* ran = sums.meanwhile.Main();
        ran != nullptr && sums.meanwhile.seconds() > least_s)
      details.push_back(fmt::format("{} for {}, which ran {}", Duration(sums.meanwhile.seconds()),
                                    "a thread of " + largest(sums.runners).first,
                                    Label(*ran, false, false)));
    return details;
  }

  const spind::v1::Stacks& stacks_;
  const std::vector<spind::ThreadOf> threads_;
  Annotation& annotation_;
  std::set<const spind::v1::Frame*> own_frames_;
  std::map<LineKey, LineSums> lines_;
};

}  // namespace

void AddLines(const Profile& profile, Annotation& annotation) {
  LineReader(profile, annotation).Write();
  if (annotation.lines.empty() && KindOf(annotation.function) == FrameKind::kNative)
    annotation.notes.emplace_back(
        annotation.function.library() == spind::kJitLibrary
            ? "JIT code has no source lines."
            : "There are no source lines. For those, build with -g or install debug symbols, and "
              "record again.");
}

}  // namespace spinctl
