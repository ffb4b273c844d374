#include <fmt/format.h>

#include <cmath>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_replace.h"
#include "client/export/formats.h"
#include "lib/profile/stacks.h"

namespace spinctl {
namespace {

std::string Field(const std::string& text) {
  return absl::StrReplaceAll(Harmless(text), {{";", "\\x3b"}});
}

}  // namespace

std::string ToFolded(const spind::v1::Profile& profile) {
  const std::vector<spind::ThreadOf> threads = spind::NumberThreads(profile);
  absl::flat_hash_map<const spind::v1::Frame*, std::string> labels;
  for (const auto& frame : profile.stacks().frames())
    labels[&frame] = Field(spind::WholeLabel(frame, true, false));

  std::map<std::pair<std::string_view, std::string>, double> lines;
  for (const spind::v1::StackTime& time : profile.stacks().times()) {
    std::string line = Field(threads[time.thread()].thread->comm()) + ";" + Field(time.state());
    for (const auto* frame : spind::FramesWithInlined(profile.stacks(), time.node()))
      line.append(";").append(labels[frame]);
    if (time.node() == 0) line += ";[no stack]";
    lines[{time.state(), std::move(line)}] += time.seconds();
  }
  // What rounding takes from one line goes to the next, so that none of it is lost.
  std::string text;
  double owed = 0;
  for (const auto& [key, seconds] : lines) {
    owed += seconds * 1e6;
    const double microseconds = std::round(owed);
    owed -= microseconds;
    if (microseconds > 0) text += fmt::format("{} {:.0f}\n", key.second, microseconds);
  }
  return text;
}

}  // namespace spinctl
