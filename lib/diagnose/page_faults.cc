#include <bit>

#include "lib/diagnose/findings.h"

namespace spind {
namespace {

// A fault brings in at least this much. Larger pages show as growth.
constexpr double kSmallestPageBytes = 4096;
// A process must fault in each page once. We report it only if it faults in this many times its
// peak memory.
constexpr double kTimesOver = 3;
// Only part of a fault can be saved. Clearing the page also draws it into the cache, which the
// program would otherwise wait for. The part depends on the CPU. On two Xeons and an EPYC we
// measured 0.76 to 1.08 for small pages, and 0.33 to 0.6 for huge ones.
constexpr double kSavedOfSmallFaults = 0.9;
constexpr double kSavedOfHugeFaults = 0.45;

double ChurnOf(const v1::Process& process) {
  return std::max(kSmallestPageBytes * static_cast<double>(process.counters().minor_faults()),
                  static_cast<double>(process.grown_bytes()));
}

// Whether the C library itself called munmap, as free does. No setting affects a program's own
// calls.
bool ThroughMalloc(const Frames& frames) {
  const auto stub = std::find_if(frames.rbegin(), frames.rend(),
                                 [](auto* frame) { return KindOf(*frame) == FrameKind::kNative; });
  return stub != frames.rend() && std::next(stub) != frames.rend() &&
         (*std::next(stub))->library() == (*stub)->library();
}

}  // namespace

void FindPageFaults(Diagnosis& diagnosis) {
  ByThread avoidable;
  Tally lines;
  std::map<const v1::Process*, double> by_process;
  double own_unmaps_s = 0;
  double freed_s = 0;
  double huge_s = 0;
  diagnosis.ForEachStretch(State::kWork, [&](const Stretch& stretch) {
    const v1::Process& process = *stretch.whose.process;
    const auto peak = static_cast<double>(process.counters().peak_memory_bytes());
    const MemoryWork work = MemoryWorkOf(stretch.frames);
    // Skip stand-ins, which have the faults of many processes but the peak of only one.
    if (work == MemoryWork::kNone || process.pid() == 0 || peak <= 0 ||
        ChurnOf(process) < kTimesOver * peak)
      return;
    const bool huge = std::any_of(stretch.frames.begin(), stretch.frames.end(), [](auto* frame) {
      return frame->name().starts_with("do_huge_pmd");
    });
    avoidable.Add(
        stretch, (1 - peak / ChurnOf(process)) * (huge ? kSavedOfHugeFaults : kSavedOfSmallFaults));
    if (huge) huge_s += kSavedOfHugeFaults * stretch.time.seconds();
    by_process[&process] += stretch.time.seconds();
    lines.Add(OwnLine(stretch.frames), stretch.time.seconds());
    if (work == MemoryWork::kUnmap)
      (ThroughMalloc(stretch.frames) ? freed_s : own_unmaps_s) += stretch.time.seconds();
  });
  if (!diagnosis.Matters(avoidable.total(), avoidable.most())) return;
  const v1::Process& worst =
      *std::max_element(by_process.begin(), by_process.end(), [](auto& a, auto& b) {
         return a.second < b.second;
       })->first;
  const auto peak = static_cast<double>(worst.counters().peak_memory_bytes());
  v1::Finding& finding =
      diagnosis.Add("page-faults", "caller", avoidable.total(), avoidable.most());
  finding.set_subject("Faulting in fresh temporaries");
  if (const v1::Frame* line = lines.Heaviest()) *finding.mutable_frame() = *line;
  finding.set_evidence(
      fmt::format("The kernel cleared at least {} in {} for a process that never held over {}{}.",
                  Bytes(ChurnOf(worst)), Plural(worst.counters().minor_faults(), "fault"),
                  Bytes(peak), finding.has_frame() ? ", mostly at " + Label(finding.frame()) : ""));
  if (huge_s > avoidable.total() / 2)
    *finding.mutable_evidence() += " With huge pages, the saving is only a rough estimate.";
  const bool settable = own_unmaps_s <= freed_s && !worst.settings().contains("MALLOC_MMAP_MAX_");
  if (settable) {
    (*finding.mutable_env())["MALLOC_MMAP_MAX_"] = "0";
    (*finding.mutable_env())["MALLOC_TRIM_THRESHOLD_"] =
        std::to_string(std::bit_ceil(worst.counters().peak_memory_bytes()) * 2);
  }
  finding.set_change(fmt::format("{} the buffers{}.", settable ? "Or reuse" : "Reuse",
                                 worst.python().empty() ? "" : ", as with `out=` and `+=`"));
}

}  // namespace spind
