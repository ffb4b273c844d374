#include "lib/catalog/schedulers.h"

#include <re2/re2.h>

#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace spind {
namespace {

// In Slurm's layout for cgroup v2 we match only `user`, because its own daemons are beside it. Only
// root can make slices and the units directly in them, but user.slice is never a scheduler's.
constexpr std::array<std::pair<const char*, const char*>, 4> kCgroupLayouts = {{
    {"slurm", R"(/slurm(?:_[^/]+)?/uid_(?P<uid>\d{1,10})/job_(?P<job>\d{1,20}))"
              R"((?:/step_(?P<step>[\w+]{1,20})(?:/.*)?)?)"},
    {"slurm",
     R"((?:/[^/]+\.slice)+/(?:[^/]+_)?slurmstepd\.scope)"
     R"(/(?:job_)?(?P<job>\d{1,20}|s[0-9A-Z]{13})/step_(?P<step>[\w+]{1,20})/user(?:/.*)?)"},
    {"pbs", R"(/[^/]+\.service/(?:jobid|jobs)/(?P<job>\d[\w.\[\]-]{0,99})(?:/.*)?)"},
    {"lsf", R"(/lsf/[^/]+/job\.(?P<job>\d{1,20}(?:\[\d{1,20}\])?)\.\d+\.\d+(?:/.*)?)"},
}};

// This leaves out the cgroups of Slurm's own daemons.
bool LooksLikeAJobs(const std::string& path) {
  static const RE2 kLikely(
      R"((?i)job[s_./-]{0,2}(?:id/)?\d|/step_|(?:slurm|pbs|torque|lsf|sge).*/\d)", RE2::Latin1);
  return !path.ends_with("/slurm") && RE2::PartialMatch(path, kLikely);
}

std::string_view Stem(std::string_view id) { return id.substr(0, id.find('.')); }

}  // namespace

CgroupLayouts::CgroupLayouts() {
  for (const auto& [scheduler, pattern] : kCgroupLayouts)
    layouts_.emplace_back(scheduler, std::make_shared<RE2>(pattern, RE2::Latin1));
}

absl::Status CgroupLayouts::Add(const std::string& scheduler, const std::string& pattern) {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  const auto layout = std::make_shared<RE2>("(?:" + pattern + ")(?:/.*)?", options);
  if (const RE2 alone(pattern, options); !alone.ok())
    return absl::InvalidArgumentError(alone.error());
  if (!pattern.starts_with('/')) return absl::InvalidArgumentError("it does not start with /");
  if (!layout->NamedCapturingGroups().contains("job"))
    return absl::InvalidArgumentError("it has no group named job");
  layouts_.emplace(layouts_.begin(), scheduler, layout);
  return absl::OkStatus();
}

JobPlace CgroupLayouts::Match(const std::string& path) const {
  // The id becomes a file's name and a label.
  static const RE2 kId(R"(\w[\w.+\[\]-]{0,99})", RE2::Latin1);
  static const RE2 kOpaqueId("s[0-9A-Z]{13}");
  static const RE2 kTaskAfterDot(R"(^(\d+)\.(\d+)($|\.\D))");
  for (const auto& [scheduler, layout] : layouts_) {
    std::vector<re2::StringPiece> groups(layout->NumberOfCapturingGroups() + 1);
    if (!layout->Match(path, 0, path.size(), RE2::ANCHOR_BOTH, groups.data(),
                       static_cast<int>(groups.size())))
      continue;
    const auto group = [&groups, &names = layout->NamedCapturingGroups()](const char* name) {
      const std::string text(names.contains(name) ? groups[names.at(name)] : "");
      return RE2::FullMatch(text, kId) ? text : "";
    };
    JobPlace place{scheduler, group("job"), group("job"), group("step")};
    if (place.id.empty()) continue;
    if (RE2::FullMatch(place.id, kOpaqueId)) place.id.clear();
    if (scheduler == "pbs") RE2::Replace(&place.id, kTaskAfterDot, R"(\1[\2]\3)");
    if (uid_t uid = 0; absl::SimpleAtoi(group("uid"), &uid)) place.owner = uid;
    return place;
  }
  return {};
}

JobPlace CgroupLayouts::FindJob(std::string_view cgroups) const {
  JobPlace best;
  for (const absl::string_view line :
       absl::StrSplit(absl::string_view(cgroups.data(), cgroups.size()), '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3 || !best.step.empty() || fields[2].starts_with("/user.slice/")) continue;
    if (JobPlace place = Match(fields[2]); !place.scheduler.empty()) best = std::move(place);
    if (best.scheduler.empty() && LooksLikeAJobs(fields[2])) best.unmatched = fields[2];
  }
  return best;
}

std::string JobOfStepDaemon(std::string_view title) {
  std::string id;
  RE2::PartialMatch(std::string(title), RE2(R"(^slurmstepd: \[(\d{1,20})\.)", RE2::Latin1), &id);
  return id;
}

std::pair<std::string, std::string> ArrayAndTask(std::string_view id) {
  static const RE2 kTask(R"((\d+)(?:_(\d+|\*)|\[(\d*|\*)\]))");
  std::string array;
  std::string plain;
  std::string bracketed;
  if (!RE2::FullMatch(std::string(Stem(id)), kTask, &array, &plain, &bracketed)) return {};
  return {array, (plain + bracketed).empty() ? "*" : plain + bracketed};
}

bool NamesJob(std::string_view typed, const JobNames& job) {
  if (Stem(typed) == Stem(job.id) || typed == job.cgroup_id || Stem(typed) == job.cgroup_id)
    return true;
  if (job.array_id.empty()) return false;
  const auto [array, task] = ArrayAndTask(typed);
  return array == job.array_id && (task == "*" || task == job.array_task);
}

}  // namespace spind
