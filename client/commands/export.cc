// The commands that can write a file for another tool.
#include <unistd.h>

#include <filesystem>

#include "client/commands/output_file.h"
#include "client/commands/progress.h"
#include "client/commands/source.h"
#include "client/compare/diff.h"
#include "client/export/formats.h"
#include "client/views/comparison.h"
#include "client/views/json.h"
#include "lib/analyze/analyze.h"
#include "lib/profile/profile_file.h"

namespace spinctl {
namespace {

bool ToStandardOutput(const Options& options) {
  return options.output.empty() || options.output == "-";
}

absl::Status CheckOutput(const Options& options) {
  if (ToStandardOutput(options)) {
    const bool readable =
        options.format != "html" && options.format != "pprof" && options.format != "trace";
    if (readable || isatty(STDOUT_FILENO) == 0) return absl::OkStatus();
    return absl::InvalidArgumentError(options.format +
                                      " is not for a terminal. Name a file with -o");
  }
  for (const std::string& input : options.files) {
    if (std::error_code ignored; std::filesystem::equivalent(input, options.output, ignored))
      return absl::InvalidArgumentError(
          "that would write over the profile itself. Choose another file with -o");
  }
  return CheckWritable(options.output);
}

absl::Status Deliver(const Options& options, const std::function<std::string()>& make) {
  std::optional<Progress> progress("converting");
  const std::string bytes = make();
  progress.reset();
  return ToStandardOutput(options) ? Print(bytes) : WriteWhole(options.output, bytes);
}

}  // namespace

absl::Status Export(const Options& options) {
  RETURN_IF_ERROR(CheckOutput(options));
  // The page has every arrangement of the stacks, and the options only choose the first.
  Options reading = options;
  if (options.format == "html") reading.path = reading.regions = false;
  const auto profile = ReadSource(reading, true);
  RETURN_IF_ERROR(profile.status());
  return Deliver(options, [&] {
    if (options.format == "html")
      return ToHtml(*profile, options.path ? "path" : options.regions ? "regions" : "threads");
    if (options.format == "pprof") return ToPprof(*profile);
    return options.format == "trace" ? ToTrace(*profile, options.path) : ToFolded(*profile);
  });
}

absl::Status Diff(const Options& options) {
  RETURN_IF_ERROR(CheckOutput(options));
  auto a = spind::LoadProfile(options.files[0]);
  RETURN_IF_ERROR(a.status());
  auto b = spind::LoadProfile(options.files[1]);
  RETURN_IF_ERROR(b.status());
  spind::BringUpToDate(*a);
  spind::BringUpToDate(*b);
  return Deliver(options, [&] {
    const spind::v1::Diff diff = Compare(*a, *b);
    if (options.json) return JsonView(diff);
    if (options.format == "html" || (options.format.empty() && options.output.ends_with(".html")))
      return ToHtml(diff, *a, *b);
    return DiffView(diff, Screen::Of(ToStandardOutput(options) ? STDOUT_FILENO : -1));
  });
}

}  // namespace spinctl
