#include "client/views/call_gaps.h"

#include <fmt/format.h>

#include <algorithm>

namespace spinctl {
namespace {

constexpr double kUsualDelay = 0.05;

}  // namespace

CallGaps::CallGaps(const Profile& profile, bool every_delay)
    : any_(profile.lost().calls() > 0), mention_uncommon_(every_delay) {
  for (const spind::v1::Call& call : profile.calls())
    mention_uncommon_ = mention_uncommon_ || (call.lower_bound() && !call.estimated());
  for (const spind::v1::Process& process : profile.processes()) {
    bool late = false;
    bool only_common = false;
    for (const spind::v1::ProbedLibrary& probed : process.probed()) {
      Library& library = libraries_[std::string(FileName(probed.library()))];
      ++library.processes;
      only_common = only_common || probed.only_common_routines();
      const double missed_s = std::min(probed.attach_delay_s(), probed.counted_from_s());
      any_ = any_ || !probed.error().empty() || missed_s > kUsualDelay;
      if (!probed.error().empty()) {
        ++library.failed;
        library.partly = library.partly || probed.counted();
        library.pid = process.pid();
        library.error = probed.error();
      } else if (missed_s > (every_delay ? 0 : kUsualDelay)) {
        late = true;
        longest_missed_s_ = std::max(longest_missed_s_, missed_s);
        counted_from_s_ = std::max(counted_from_s_, probed.counted_from_s());
      }
    }
    late_processes_ += late ? 1 : 0;
    only_common_ += only_common ? 1 : 0;
  }
}

std::string CallGaps::CountOf(const spind::v1::Call& call, uint64_t count) const {
  return (call.count() > call.counted() ? "~" : "") + Count(count) +
         (IsLowerBound(call) ? "+" : "");
}

std::string CallGaps::DescribeDelay() const {
  if (late_processes_ == 0) return "";
  return fmt::format(
      "Calls in the first {} after a library was loaded or found may be missing{}. All were "
      "counted from {} on.",
      Duration(longest_missed_s_),
      late_processes_ > 1 ? fmt::format(", in {} processes", Count(late_processes_)) : "",
      Duration(counted_from_s_));
}

std::vector<std::string> CallGaps::DescribeLibraries() const {
  std::vector<std::string> sentences;
  if (only_common_ > 0 && mention_uncommon_) {
    sentences.push_back(fmt::format("Only the most common routines were wholly counted, in {}.",
                                    Plural(only_common_, "process", "processes")));
  }
  for (const auto& [name, library] : libraries_) {
    if (library.failed == 0) continue;
    const std::string where =
        library.failed == 1 ? fmt::format("process {}", library.pid)
                            : fmt::format("{} of {} processes, such as {}", Count(library.failed),
                                          Count(library.processes), library.pid);
    sentences.push_back(fmt::format("Calls into {} were not {}counted in {}: {}.", name,
                                    library.partly ? "all " : "", where, library.error));
  }
  return sentences;
}

}  // namespace spinctl
