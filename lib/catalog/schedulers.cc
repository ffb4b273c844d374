#include "lib/catalog/schedulers.h"

#include <re2/re2.h>

#include <array>
#include <deque>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace spind {
namespace {

struct CgroupLayout {
  const char* scheduler;
  // The capture groups are the owner, the job and the step. The owner and the step may be empty.
  const char* pattern;
};

// In the cgroup v2 layout we match only `user`, because Slurm's own daemons are beside it.
constexpr std::array<CgroupLayout, 4> kCgroupLayouts = {{
    {"slurm", R"(/slurm(?:_[^/]+)?/uid_(\d{1,10})/job_(\d{1,20})(?:/step_(\w{1,20})(?:/.*)?)?)"},
    {"slurm", R"(/system\.slice/(?:[^/]+_)?slurmstepd\.scope/()(?:job_)?(\d{1,20}|s[0-9A-Z]{13}))"
              R"(/step_(\w{1,20})/user(?:/.*)?)"},
    {"pbs", R"(/pbs_jobs\.service/(?:jobid|jobs)/()(\d[\w.\[\]-]{0,99})()(?:/.*)?)"},
    {"lsf", R"(/lsf/[^/]+/()job\.(\d{1,20}(?:\[\d{1,20}\])?)\.\d+\.\d+()(?:/.*)?)"},
}};

JobPlace MatchCgroup(const std::string& path) {
  static const auto* const kPatterns = [] {
    auto* patterns = new std::deque<RE2>;
    for (const CgroupLayout& layout : kCgroupLayouts)
      patterns->emplace_back(layout.pattern, RE2::Latin1);
    return patterns;
  }();
  for (size_t i = 0; i < kCgroupLayouts.size(); ++i) {
    JobPlace place{kCgroupLayouts[i].scheduler};
    std::string owner;
    if (!RE2::FullMatch(path, (*kPatterns)[i], &owner, &place.cgroup_id, &place.step)) continue;
    if (!place.cgroup_id.starts_with('s')) place.id = place.cgroup_id;
    if (uid_t uid = 0; absl::SimpleAtoi(owner, &uid)) place.owner = uid;
    return place;
  }
  return {};
}

}  // namespace

JobPlace FindJob(std::string_view cgroups) {
  JobPlace best;
  for (const absl::string_view line :
       absl::StrSplit(absl::string_view(cgroups.data(), cgroups.size()), '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3 || !best.step.empty()) continue;
    if (JobPlace place = MatchCgroup(fields[2]); !place.scheduler.empty()) best = std::move(place);
  }
  return best;
}

std::string JobOfStepDaemon(std::string_view title) {
  std::string id;
  RE2::PartialMatch(std::string(title), RE2(R"(^slurmstepd: \[(\d{1,20})\.)", RE2::Latin1), &id);
  return id;
}

bool NamesJob(std::string_view typed, std::string_view id, std::string_view cgroup_id) {
  const auto stem = [](std::string_view text) { return text.substr(0, text.find('.')); };
  return stem(typed) == stem(id) || stem(typed) == stem(cgroup_id);
}

}  // namespace spind
