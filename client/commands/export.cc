// The commands that read profiles and can write a file.
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "client/commands/output_file.h"
#include "client/commands/progress.h"
#include "client/commands/source.h"
#include "client/compare/diff.h"
#include "client/export/formats.h"
#include "client/fleet/locate.h"
#include "client/views/comparison.h"
#include "client/views/json.h"
#include "client/views/nodes.h"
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

// The files come before the jobs.
absl::StatusOr<spind::v1::Profile> ReadSide(Options options, size_t side) {
  if (side < options.files.size()) {
    options.files = {options.files[side]};
  } else {
    options.target.set_job(options.jobs[side - options.files.size()]);
  }
  return ReadSource(options, true);
}

absl::StatusOr<spind::v1::Profile> ReadPrevious(Options options, const spind::v1::Profile& later) {
  const auto id = FindPrevious(options.route, later);
  RETURN_IF_ERROR(id.status());
  options.target.set_job(*id);
  return ReadSource(options, true);
}

}  // namespace

absl::Status Save(const Options& options) {
  RETURN_IF_ERROR(CheckWritable(options.output));
  const auto profile = ReadSource(options, true);
  RETURN_IF_ERROR(profile.status());
  RETURN_IF_ERROR(WriteWhole(options.output, spind::EncodeProfile(*profile)));
  for (const std::string& sentence : NodeCaveats(profile->nodes())) Say(sentence);
  if (profile->allocation().unknown_nodes() > 0)
    Say(fmt::format("the file lacks {} of the job",
                    Plural(profile->allocation().unknown_nodes(), "node")));
  Say(fmt::format("saved {0}. See it with `spinctl report {1}`", Duration(profile->wall_s()),
                  options.output));
  return options.json ? Print(JsonView(*profile)) : absl::OkStatus();
}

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
  const auto b = ReadSide(options, options.previous ? 0 : 1);
  RETURN_IF_ERROR(b.status());
  const auto a = options.previous ? ReadPrevious(options, *b) : ReadSide(options, 0);
  RETURN_IF_ERROR(a.status());
  for (const spind::v1::Profile* side : {&*a, &*b}) {
    if (side->job().running() && !options.jobs.empty())
      Say(fmt::format("job {} is still running, so this is only its time so far",
                      side->job().id()));
    for (const std::string& sentence : NodeCaveats(side->nodes())) Say(sentence);
  }
  return Deliver(options, [&] {
    const spind::v1::Diff diff = Compare(*a, *b);
    if (options.json) return JsonView(diff);
    if (options.format == "html" || (options.format.empty() && options.output.ends_with(".html")))
      return ToHtml(diff, *a, *b);
    return DiffView(diff, Screen::Of(ToStandardOutput(options) ? STDOUT_FILENO : -1));
  });
}

}  // namespace spinctl
