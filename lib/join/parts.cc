#include <fmt/chrono.h>
#include <fmt/format.h>

#include "lib/analyze/analyze.h"
#include "lib/diagnose/diagnose.h"
#include "lib/join/combiner.h"
#include "lib/join/join.h"
#include "lib/profile/sums.h"
#include "lib/profile/words.h"

namespace spind {

v1::Profile JoinParts(std::vector<v1::Profile> parts) {
  constexpr double kGapWorthANote = 0.05;
  if (parts.size() == 1) return std::move(parts[0]);
  Combiner combiner(EarliestStart(parts));
  for (const v1::Profile& part : parts) combiner.Append(part);
  v1::Profile sum = combiner.Take();
  NameAfter(*std::ranges::max_element(parts, {}, [](auto& one) { return one.time().work_s(); }),
            sum);
  if (sum.has_job()) *sum.mutable_job() = parts.back().job();
  std::map<std::pair<uint32_t, std::string>, v1::Runtime*> runtimes;
  if (sum.has_job()) sum.mutable_job()->set_start_unseen(parts.front().job().start_unseen());
  double unseen_s = 0;
  std::time_t unseen_from = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const v1::Profile& part = parts[i];
    sum.set_cpus_allowed(std::max(sum.cpus_allowed(), part.cpus_allowed()));
    if (i + 1 < parts.size() && part.job().running()) {
      const double end_unix_s = part.start_unix_s() + part.wall_s();
      if (unseen_s <= kGapWorthANote) unseen_from = static_cast<std::time_t>(end_unix_s);
      unseen_s += std::max(0.0, parts[i + 1].start_unix_s() - end_unix_s);
    }
    Add(*sum.mutable_libraries(), part.libraries());
    for (const v1::Runtime& runtime : part.runtimes()) {
      v1::Runtime*& same = runtimes[{runtime.pid(), runtime.library()}];
      if (same != nullptr) {
        Add(*same, runtime);
      } else {
        (*(same = sum.add_runtimes()) = runtime).clear_tids();
      }
    }
  }
  // A later join keeps only one of two equal notes, so the note must say when the gap was.
  if (unseen_s > kGapWorthANote)
    sum.add_notes(
        fmt::format("The daemon was restarted, and {} of the job is missing after {:%F %T} UTC.",
                    Duration(unseen_s), fmt::gmtime(unseen_from)));
  if (sum.has_stacks()) FillPath(*sum.mutable_stacks()->mutable_path(), sum.wall_s());
  Analyze(sum);
  Diagnose(sum);
  return sum;
}

}  // namespace spind
