#include "daemon/serve/check_config.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <filesystem>

#include "daemon/counters/plan.h"
#include "daemon/serve/tls_folder.h"
#include "lib/base/program_output.h"

namespace spind {
namespace {

// As in the unit that we ship, which also makes this folder.
constexpr uint64_t kShippedMemoryMb = 1024;
constexpr std::string_view kShippedStateFolder = "/var/lib/spind";

bool IsWildcard(const HostPort& address) {
  return address.host == "0.0.0.0" || address.host == "::";
}

absl::Status CheckStateFolder(const std::string& folder) {
  std::error_code error;
  if (folder.empty() || folder == kShippedStateFolder ||
      std::filesystem::is_directory(folder, error))
    return absl::OkStatus();
  return absl::InvalidArgumentError(fmt::format(
      "state_dir {0} is not a folder. Make it with `install -d -o spind {0}`, and add it to the "
      "unit's ReadWritePaths=",
      folder));
}

absl::Status CheckMemory(uint64_t history_mb) {
  // For running jobs, stacks, answers and readers.
  constexpr uint64_t kRestMb = 384;
  constexpr double kTimeoutS = 10;
  const std::string unit =
      OutputOf({"systemctl", "show", "--property=LoadState,MemoryMax", "spind"}, kTimeoutS)
          .value_or("");
  uint64_t limit = kShippedMemoryMb << 20;
  if (unit.find("LoadState=loaded") != std::string::npos &&
      !RE2::PartialMatch(unit, R"(MemoryMax=(\d+))", &limit))
    return absl::OkStatus();
  if (history_mb + kRestMb <= limit >> 20) return absl::OkStatus();
  return absl::InvalidArgumentError(fmt::format(
      "history_mb is {}, and the daemon needs {} MB more, but the unit's MemoryMax is {} MB. Lower "
      "the one, or raise the other with `systemctl edit spind`",
      history_mb, kRestMb, limit >> 20));
}

}  // namespace

absl::Status CheckPorts(const Config& config) {
  if (config.listen && config.metrics && config.listen->port == config.metrics->port &&
      (config.listen == config.metrics || IsWildcard(*config.listen) ||
       IsWildcard(*config.metrics)))
    return absl::InvalidArgumentError(
        fmt::format("listen and metrics both have port {}. Give each its own, as in 9517 and 9518",
                    config.listen->port));
  if (config.listen && !config.munge && config.monitors.empty())
    return absl::InvalidArgumentError(
        "nobody could call: munge is false, and there is no monitor. Name one under [monitors]");
  const auto sees_all = [](const auto& monitor) { return monitor.second.front() == 0; };
  if (config.metrics && config.metrics_need_certificate &&
      std::ranges::none_of(config.monitors, sees_all))
    return absl::InvalidArgumentError(
        R"(nobody could read the metrics. Under [monitors], give one name "all")");
  return absl::OkStatus();
}

absl::Status CheckConfig(const Config& config) {
  if (UsesTls(config)) {
    const auto folder = TlsFolder::Read(config.tls_dir);
    RETURN_IF_ERROR(folder.ok() ? folder->Check(config.tls_dir).status() : folder.status());
  }
  RETURN_IF_ERROR(CheckPorts(config));
  RETURN_IF_ERROR(CheckStateFolder(config.state_dir));
  RETURN_IF_ERROR(CheckMemory(config.engine.history_mb));
  return CounterPlan::Load(config.engine.events_file).status();
}

}  // namespace spind
