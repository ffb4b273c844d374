#include "client/symbolize/symbolize.h"

#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "client/commands/commands.h"
#include "client/commands/output_file.h"
#include "client/commands/progress.h"
#include "client/views/table.h"
#include "lib/profile/profile_file.h"

namespace spinctl {
namespace {

std::string NamingsView(const std::vector<Naming>& namings, bool as_json) {
  Table table("lrf", Screen::Of(STDOUT_FILENO));
  table.Add({"FILE", "NAMED", "FROM"});
  auto list = nlohmann::ordered_json::array();
  for (const Naming& one : namings) {
    table.Add({std::string(FileName(one.library)),
               fmt::format("{} of {}", one.named, one.functions),
               one.named > 0 ? one.source : "no debug file has build id " + one.build_id});
    list.push_back({{"library", one.library},
                    {"build_id", one.build_id},
                    {"source", one.source},
                    {"functions", one.functions},
                    {"named", one.named}});
  }
  if (!as_json) return namings.empty() ? "" : table.Render(0);
  return nlohmann::ordered_json{{"libraries", list}}.dump(
             -1, ' ', true, nlohmann::json::error_handler_t::replace) +
         "\n";
}

}  // namespace

absl::Status Symbolize(const Options& options) {
  const std::string& output = options.output.empty() ? options.files[0] : options.output;
  auto profile = spind::LoadProfile(options.files[0]);
  RETURN_IF_ERROR(profile.status());
  RETURN_IF_ERROR(CheckWritable(output));
  const auto namings = [&] {
    const Progress progress("looking for debug files");
    return AddNames(options.places, *profile);
  }();
  RETURN_IF_ERROR(namings.status());
  RETURN_IF_ERROR(Print(NamingsView(*namings, options.json)));
  if (namings->empty())
    return absl::NotFoundError(
        "no function here has both a build id and no name. A profile from an earlier release has "
        "no build ids, so record the job again");
  if (std::ranges::none_of(*namings, &Naming::named))
    return absl::NotFoundError(
        "no name was found, so nothing was saved. Install the debug symbols of these very builds, "
        "give them with --debug, or set DEBUGINFOD_URLS and install libdebuginfod");
  return WriteWhole(output, spind::EncodeProfile(*profile));
}

}  // namespace spinctl
