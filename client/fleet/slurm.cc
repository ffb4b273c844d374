#include "client/fleet/slurm.h"

#include <re2/re2.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/base/program_output.h"

namespace spinctl {

SlurmJob AskSlurmAbout(const std::string& job, double timeout_s) {
  constexpr size_t kMostBytes = 64 << 20;  // an array's own id brings all its tasks
  const std::string id = job.substr(0, job.find('.'));
  if (!RE2::FullMatch(id, R"(\d+(_\d+)?)")) return {};
  const RE2 row(R"((\d+)\|(\S+)\|([\w.,\[\]-]+))");
  using Words = std::vector<std::string>;
  // squeue forgets a job some minutes after its end, and sacct needs accounting.
  for (const Words& command :
       {Words{"squeue", "--noheader", "--states=all", "--format=%A|%i|%N", "--jobs=" + id},
        Words{"sacct", "--noheader", "--parsable2", "--allocations",
              "--format=JobIDRaw,JobID,NodeList", "--jobs=" + id}}) {
    const Words lines =
        absl::StrSplit(spind::OutputOf(command, timeout_s, kMostBytes).value_or(""), '\n');
    for (const std::string& line : lines) {
      SlurmJob found;
      std::string queue_id;
      if (RE2::FullMatch(line, row, &found.id, &queue_id, &found.node_list) &&
          (found.id == id || queue_id == id))
        return found;
    }
  }
  return {};
}

std::string AskSlurmForAllNodes(double timeout_s) {
  std::vector<std::string> lines = absl::StrSplit(
      spind::OutputOf({"sinfo", "--noheader", "--all", "--format=%N"}, timeout_s).value_or(""),
      '\n');
  // Warnings have spaces.
  std::erase_if(lines, [](const std::string& line) {
    return line.empty() || line.find(' ') != std::string::npos;
  });
  return absl::StrJoin(lines, ",");
}

}  // namespace spinctl
