#include "client/views/status.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "client/views/caveats.h"
#include "client/views/nodes.h"
#include "client/views/table.h"

namespace spinctl {
namespace {

std::string LostBy(const spind::v1::Status& status) {
  std::string lost = DescribeLost(status.lost());
  if (status.lost_jobs() > 0)
    lost += (lost.empty() ? "" : ", ") + Plural(status.lost_jobs(), "job");
  return lost.empty() ? "nothing" : lost;
}

}  // namespace

std::string StatusListView(const spind::v1::StatusList& list, const Screen& screen) {
  Table table("lllrrf", screen);
  table.Add({"NODE", "SPIND", "LINUX", "UP", "JOBS", "LOST"});
  auto status = list.statuses().begin();
  for (const spind::v1::Node& node : list.nodes()) {
    if (!node.error().empty()) continue;
    table.Add({node.host(), status->version(), status->kernel(), Duration(status->uptime_s()),
               Count(status->running_jobs()),
               LostBy(*status) + (status->save_error().empty() ? "" : "; not saving") +
                   (status->tls_error().empty() ? "" : "; bad TLS folder") +
                   (status->unmatched_processes() > 0 ? "; unknown cgroups" : "")});
    ++status;
  }
  return table.Render(0) + Notes(NodeCaveats(list.nodes()), screen);
}

std::string StatusView(const spind::v1::Status& status, const Screen& screen) {
  constexpr int kLabelWidth = 15;
  constexpr double kMegabyte = 1 << 20;
  std::string text =
      Printable(fmt::format("spind {} (pid {}) on Linux {}, up {}", status.version(), status.pid(),
                            status.kernel(), Duration(status.uptime_s())),
                screen) +
      "\n\n";
  const auto add = [&](std::string_view label, const std::string& value) {
    text += fmt::format("  {:{}}", Printable(label, screen), kLabelWidth);
    text += Wrap(Printable(value, screen), screen.columns, kLabelWidth + 2, kLabelWidth + 2)
                .substr(kLabelWidth + 2);
  };
  add("scope", status.scope_pid() == 0
                   ? "every process in its PID namespace"
                   : fmt::format("process {} and its descendants", status.scope_pid()));
  add("you can see",
      fmt::format("{}, {}, {}", Plural(status.processes(), "process", "processes"),
                  Plural(status.threads(), "thread"), Plural(status.recordings(), "recording")));
  add("sampling", fmt::format("{:.0f} Hz, and {:.0f} Hz in a recording", status.sample_hz(),
                              status.recording_hz()));
  add("history", fmt::format("{}, in {:.1f} of {:.0f} MB", Duration(status.history_s()),
                             static_cast<double>(status.history_bytes()) / kMegabyte,
                             static_cast<double>(status.history_limit_bytes()) / kMegabyte));
  add("stacks", fmt::format("{} finished in the kernel, {} in the daemon",
                            Count(status.stacks_in_kernel()), Count(status.stacks_in_daemon())));
  add("jobs",
      fmt::format("{} running, and {} kept in {}", status.running_jobs(), status.saved_jobs(),
                  status.state_dir().empty()
                      ? "memory only"
                      : fmt::format("{} ({})", status.state_dir(), Bytes(status.saved_bytes()))));
  if (!status.save_error().empty()) add("not saving", status.save_error());
  if (status.unmatched_processes() > 0)
    add("not followed",
        fmt::format("{} in cgroups that look like jobs' but match no pattern, such as {}. Set "
                    "slurm_cgroup, pbs_cgroup or lsf_cgroup in the daemon's settings",
                    Plural(status.unmatched_processes(), "process", "processes"),
                    status.unmatched_cgroup()));
  if (const double expires = status.certificate_expires_unix_s(); expires > 0)
    add("certificate",
        fmt::format("valid until {:%F}",
                    fmt::localtime(static_cast<std::time_t>(std::min(expires, 1e11)))));
  if (!status.tls_error().empty()) add("bad TLS folder", status.tls_error());
  add("lost", LostBy(status));
  text += "\n";
  for (const spind::v1::Feature& feature : status.features()) {
    add(feature.name(), feature.on() ? "on" : "off: " + feature.detail());
  }
  return text;
}

}  // namespace spinctl
