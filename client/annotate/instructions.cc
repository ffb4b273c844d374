// Puts the samples on a function's instructions, and finds its hot loops.
#include <fmt/format.h>

#include <span>

#include "client/annotate/annotation.h"
#include "lib/profile/landmarks.h"

namespace spinctl {
namespace {

using Instructions = std::span<const AnnotatedInstruction>;

void AddSpots(const spind::v1::Code& code, std::vector<AnnotatedInstruction>& instructions) {
  for (const spind::v1::CodeSpot& spot : code.spots()) {
    const auto found = std::ranges::upper_bound(
        instructions, uint64_t{spot.at()}, {},
        [&](const AnnotatedInstruction& one) { return one.end - code.address(); });
    if (found == instructions.end()) continue;
    spind::v1::CodeSpot& sums = found->sums;
    if (spot.seconds() > sums.seconds()) sums.set_line(spot.line());
    if (!spot.callee().empty()) sums.set_callee(spot.callee());
    sums.set_seconds(sums.seconds() + spot.seconds());
    sums.set_spin_s(sums.spin_s() + spot.spin_s());
    sums.set_own_s(sums.own_s() + spot.own_s());
    sums.set_samples(sums.samples() + spot.samples());
    sums.set_polls(sums.polls() || spot.polls());
  }
}

// As in Code.seconds.
double SecondsOf(const AnnotatedInstruction& one) {
  return one.sums.polls() ? one.sums.seconds() : one.sums.own_s();
}

void DescribeLoop(Instructions body, AnnotatedLoop& loop) {
  double spin_s = 0;
  std::map<std::pair<bool, int>, int> kinds;  // by whether it is floating-point, and by width
  for (const AnnotatedInstruction& one : body) {
    spin_s += std::min(one.sums.spin_s(), SecondsOf(one));
    if (one.bits != 0) ++kinds[{!one.is_integer, one.bits}];
  }
  loop.spins = spin_s > loop.seconds / 2;
  // Beside floating-point arithmetic, integer vectors only work out indices.
  if (!kinds.empty() && kinds.rbegin()->first.first)
    std::erase_if(kinds, [](const auto& kind) { return !kind.first.first; });
  if (loop.spins || kinds.empty()) {
    loop.description =
        loop.spins ? "it is spin, and only waits" : "no floating-point or vector arithmetic";
    return;
  }
  std::vector<std::pair<int, std::string>> parts;
  for (const auto& [kind, count] : kinds) {
    const auto& [floating, bits] = kind;
    parts.emplace_back(
        count, bits == kScalar ? "scalar"
                               : fmt::format("{}-bit {}vector", bits, floating ? "" : "integer "));
    if (count >= std::ranges::max(parts).first) loop.bits = bits;
  }
  std::ranges::sort(parts, std::greater());
  loop.description = parts[0].second + " arithmetic";
  if (parts.size() > 1)
    loop.description += fmt::format(" ({} instructions, and {} {})", parts[0].first, parts[1].first,
                                    parts[1].second);
}

// A loop runs from a backward jump's target to the jump. Of nested loops we take the innermost that
// is hot, and an outer one only if it has much time besides.
std::vector<AnnotatedLoop> FindHotLoops(Instructions instructions, double all_s) {
  constexpr double kHot = 0.1;
  constexpr size_t kMostLoops = 4;
  std::vector<double> before = {0};
  for (const AnnotatedInstruction& one : instructions)
    before.push_back(before.back() + SecondsOf(one));
  std::vector<std::pair<size_t, size_t>> spans;
  for (size_t last = 0; last < instructions.size(); ++last) {
    const uint64_t target = instructions[last].jumps_to;
    const size_t first =
        std::ranges::lower_bound(instructions, target, {}, &AnnotatedInstruction::address) -
        instructions.begin();
    if (first <= last && instructions[first].address == target &&
        before[last + 1] - before[first] > kHot * all_s)
      spans.emplace_back(first, last + 1);
  }
  std::ranges::stable_sort(spans, {}, [](auto span) { return span.second - span.first; });
  std::vector<AnnotatedLoop> loops;
  for (const auto& [first, end] : spans) {
    AnnotatedLoop loop{instructions[first].address, instructions[end - 1].end,
                       before[end] - before[first]};
    const auto overlaps = [&](const AnnotatedLoop& one) {
      return one.start < loop.end && loop.start < one.end;
    };
    double inner_s = 0;
    for (const AnnotatedLoop& one : loops) inner_s += overlaps(one) ? one.seconds : 0;
    if (inner_s > loop.seconds / 2) continue;
    std::erase_if(loops, overlaps);
    DescribeLoop(instructions.subspan(first, end - first), loop);
    loops.push_back(std::move(loop));
  }
  std::ranges::stable_sort(loops, std::greater(), &AnnotatedLoop::seconds);
  loops.resize(std::min(kMostLoops, loops.size()));
  return loops;
}

std::string WhyNoInstructions(const Profile& profile, const Annotation& annotation) {
  const spind::v1::Stacks& stacks = profile.stacks();
  spind::Tally hosts;
  for (const spind::v1::StackTime& time : stacks.times()) {
    const spind::v1::Frame* host = nullptr;
    for (const spind::v1::Frame* frame : spind::FramesWithInlined(stacks, time.node())) {
      if (!frame->inlined()) host = frame;
      if (frame->inlined() && spind::KeyOf(*frame) == spind::KeyOf(annotation.function))
        hosts.Add(host, time.seconds());
    }
  }
  if (const spind::v1::Frame* host = hosts.Heaviest())
    return fmt::format("It is inlined, so its instructions are among those of {}.",
                       Label(*host, false, false));
  if (CpuSeconds(annotation.own) < 0.01 * CpuSeconds(profile.time())) return "";
  return stacks.code().empty()
             ? "This profile has no instructions: it is narrowed, or an earlier release made it."
             : "The profile keeps the instructions of its hottest functions only.";
}

}  // namespace

void AddInstructions(const Profile& profile, Annotation& annotation) {
  constexpr size_t kMostBytes = 1 << 20;
  std::map<uint64_t, const spind::v1::Code*> pieces;
  for (const spind::v1::Code& code : profile.stacks().code()) {
    if (spind::KeyOf(code.frame()) == spind::KeyOf(annotation.function))
      pieces.emplace(code.address(), &code);
  }
  size_t bytes = 0;
  uint64_t end = 0;
  for (const auto& [address, code] : pieces) {
    const size_t size = code->instructions().size();
    if (address < end || address + size < address || (bytes += size) > kMostBytes) continue;
    end = address + size;
    std::vector<AnnotatedInstruction> instructions = Disassemble(*code);
    AddSpots(*code, instructions);
    for (const AnnotatedInstruction& one : instructions) annotation.code_s += SecondsOf(one);
    std::ranges::move(instructions, std::back_inserter(annotation.instructions));
  }
  annotation.loops = FindHotLoops(annotation.instructions, annotation.code_s);
  if (!annotation.instructions.empty()) return;
  if (std::string why = WhyNoInstructions(profile, annotation); !why.empty())
    annotation.notes.push_back(std::move(why));
}

}  // namespace spinctl
