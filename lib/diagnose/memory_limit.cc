#include "lib/diagnose/findings.h"
#include "lib/diagnose/system_calls.h"

namespace spind {
namespace {

bool Reclaims(const Frames& frames) {
  return InKernelFunction(frames, {"try_to_free_mem_cgroup_pages", "mem_cgroup_handle_over_high",
                                   "__mem_cgroup_handle_over_high"});
}

// The kernel calls these only for a page that was in memory before.
bool ReadsAgain(const Frames& frames) {
  return InKernelFunction(frames, {"workingset_refault", "lru_gen_refault", "do_swap_page"});
}

bool BringsPagesIn(const Stretch& stretch) {
  const WaitReason reason = ReasonOf(stretch.time);
  return reason == WaitReason::kPageFault ||
         InKernelFunction(stretch.frames, {"filemap_fault", "filemap_get_pages", "do_swap_page",
                                           "filemap_map_pages", "page_cache_"});
}

}  // namespace

void FindMemoryLimit(Diagnosis& diagnosis) {
  constexpr double kShare = 0.1;
  constexpr double kBlockBytes = 512;
  uint64_t limit = 0;
  for (const auto& [process, thread] : diagnosis.threads())
    limit = std::max(limit, thread == nullptr ? 0 : thread->memory_limit_bytes());
  if (limit == 0) return;
  double reclaim_s = 0;
  double reading_s = 0;
  bool again = false;
  diagnosis.ForEachStretch(State::kWork, [&](const Stretch& stretch) {
    again = again || ReadsAgain(stretch.frames);
    if (Reclaims(stretch.frames)) {
      reclaim_s += stretch.time.seconds();
    } else if (BringsPagesIn(stretch)) {
      reading_s += stretch.time.seconds();
    }
  });
  // A job that reads a large file once also fills its limit, and more memory would not help it.
  if (reclaim_s == 0 || !again) return;
  Legs legs = diagnosis.OpenLegs();
  std::erase_if(legs,
                [](const Leg* leg) { return !Reclaims(leg->frames) && !BringsPagesIn(*leg); });
  if (!diagnosis.HoldsUp(SecondsOf(legs), kShare)) return;
  v1::Finding& finding =
      diagnosis.Add("memory-limit", "launcher", reclaim_s + reading_s, SecondsOf(legs));
  finding.set_subject(
      fmt::format("Running at a memory limit of {}", Bytes(static_cast<double>(limit))));
  finding.set_evidence(fmt::format(
      "The kernel drops pages that the job then needs again. It read {} from storage{}.",
      Bytes(kBlockBytes * static_cast<double>(diagnosis.profile().counters().blocks_read())),
      PlaceAt(LinesOf(legs), finding)));
  finding.set_change(
      "Ask for more memory, as with `sbatch --mem`, or work on less data at a time.");
  Explain(legs);
}

}  // namespace spind
