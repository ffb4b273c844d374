#include "client/option_kinds.h"

#include <fmt/format.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/input/duration.h"
#include "lib/base/host_list.h"
#include "lib/base/utf8.h"

namespace spinctl {
namespace {

template <typename Value, typename Parse>
CLI::Option* AddParsed(CLI::App& command, const std::string& name, Value& into, Parse parse,
                       const std::string& help) {
  const auto take = [name, &into, parse](const std::string& text) {
    auto parsed = parse(text);
    if (!parsed.ok()) throw CLI::ValidationError(name, spind::MessageOf(parsed.status()));
    into = *std::move(parsed);
  };
  return command.add_option_function<std::string>(name, take, help);
}

}  // namespace

CLI::Option* AddHosts(CLI::App& command, Route& route) {
  const auto parse = [](const std::string& text) { return spind::ParseHostList(text); };
  return AddParsed(command, "--host", route.hosts, parse,
                   "Ask these, as in 'node[01-16]' or node3:9517")
      ->option_text("LIST");
}

// Pids may be separated by commas, spaces or newlines, as `ps`, `pidof` and `pgrep` print them.
CLI::Option* AddPid(CLI::App& command, spind::v1::Target& target) {
  const auto parse = [&target](const std::vector<std::string>& words) {
    const std::string list = absl::StrJoin(words, " ");
    for (const absl::string_view text :
         absl::StrSplit(list, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty())) {
      uint32_t pid = 0;
      if (!absl::SimpleAtoi(text, &pid) || pid == 0 || pid > INT32_MAX) {
        throw CLI::ValidationError(
            "--pid",
            fmt::format("'{}' is not a process id. `spinctl top` lists them", std::string(text)));
      }
      target.pid() == 0 ? target.set_pid(pid) : target.add_more_pids(pid);
    }
    if (target.pid() == 0)
      throw CLI::ValidationError("--pid", "the list is empty. `spinctl top` lists the processes");
  };
  return command
      .add_option_function<std::vector<std::string>>("-p,--pid", parse,
                                                     "Processes, with their descendants")
      ->option_text("PID,...");
}

// `sbatch --parsable` adds the cluster's name after a semicolon, and LSF prints <123>.
CLI::Option* AddJob(CLI::App& command, const std::string& help,
                    std::function<void(std::string)> take) {
  const auto parse = [take = std::move(take)](const std::string& text) {
    const std::vector<std::string> words = absl::StrSplit(
        text.substr(0, text.find(';')), absl::ByAnyChar("<>, \t\r\n"), absl::SkipEmpty());
    if (words.size() != 1 || !std::all_of(words[0].begin(), words[0].end(), absl::ascii_isgraph))
      throw CLI::ValidationError(
          "--job", fmt::format("'{}' is not one job id. `spinctl jobs` lists them", text));
    take(words[0]);
  };
  return command.add_option_function<std::string>("-j,--job", parse, help)->option_text("ID");
}

CLI::Option* AddDuration(CLI::App& command, const std::string& name, double& seconds,
                         const std::string& help, double shortest) {
  const auto parse = [shortest](const std::string& text) { return ParseDuration(text, shortest); };
  return AddParsed(command, name, seconds, parse, help)->option_text("TIME");
}

void AddSince(CLI::App& command, double& seconds, const std::string& help) {
  const auto parse = [](const std::string& text) { return ParseSince(text); };
  AddParsed(command, "--since", seconds, parse, help)->option_text("TIME");
}

void AddMoment(CLI::App& command, const std::string& name, std::optional<double>& seconds,
               const std::string& help) {
  const auto parse = [](const std::string& text) { return ParseDuration(text, 0); };
  AddParsed(command, name, seconds, parse, help)->option_text("TIME");
}

CLI::Option* AddRepeatable(CLI::App& command, const std::string& name,
                           std::vector<std::string>& values, const std::string& help) {
  const auto add = [name, &values](const std::string& text) {
    if (text.empty() || !spind::IsValidUtf8(text))
      throw CLI::ValidationError(name, "its value is empty, or is not UTF-8");
    values.push_back(text);
  };
  return command.add_option_function<std::string>(name, add, help + ". Repeatable")
      ->trigger_on_parse();
}

}  // namespace spinctl
