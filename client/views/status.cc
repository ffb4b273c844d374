#include "client/views/status.h"

#include <fmt/format.h>

#include "client/views/caveats.h"

namespace spinctl {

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
  const std::string lost = DescribeLost(status.lost());
  add("lost", lost.empty() ? "nothing" : lost);
  text += "\n";
  for (const spind::v1::Feature& feature : status.features()) {
    add(feature.name(), feature.on() ? "on" : "off: " + feature.detail());
  }
  return text;
}

}  // namespace spinctl
