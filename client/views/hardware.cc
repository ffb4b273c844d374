#include <fmt/format.h>

#include <map>

#include "absl/strings/str_replace.h"
#include "client/views/table.h"
#include "client/views/workload.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

constexpr double kMuchSpin = 0.1;
// Each of these metrics is a share of the CPU's slots. The name of a level 2 metric starts with its
// parent's.
constexpr std::array<std::string_view, 5> kTopDown = {"retiring", "frontend", "backend",
                                                      "bad_speculation", "smt_contention"};

std::string Spaced(std::string_view name) {
  return absl::StrReplaceAll(std::string(name),
                             {{"_", " "}, {"smt", "SMT"}, {"ipc", "IPC"}, {"l2", "L2"}});
}

// The generic cache events count the last level, unless a table says that they are L2's.
bool CountsL2(const v1::Hardware& hardware) {
  return std::ranges::count(hardware.metrics(), "l2_miss_share", &v1::Metric::name) > 0;
}

std::string EventTable(const v1::Hardware& hardware, bool all, const Screen& screen) {
  Table table("frrl", screen);
  for (const v1::HardwareEvent& event : hardware.events()) {
    if (event.name().starts_with('_') && !all) continue;
    if (event.counted_s() <= 0) {
      table.Add({Spaced(event.name()), "", "", "never had a counter"});
      continue;
    }
    const auto count = static_cast<double>(event.count());
    const bool scaled = event.counted_s() < 0.995 * event.enabled_s();
    const bool is_l2 = event.name().starts_with("cache_") && CountsL2(hardware);
    table.Add({(is_l2 ? "L2 " : "") + Spaced(event.name()),
               (scaled ? "~" : "") + Count(event.count()),
               Roughly(count / std::max(hardware.window_s(), 1e-9)) + "/s",
               fmt::format("counted for {}, {}", Duration(event.counted_s()),
                           Percent(event.counted_s(), event.enabled_s()))});
  }
  return table.Render();
}

std::string MetricTables(const v1::Hardware& hardware, const Screen& screen) {
  Table others("fr", screen);
  std::map<std::string_view, std::pair<double, std::vector<std::string>>> slots;
  for (const v1::Metric& metric : hardware.metrics()) {
    const std::string& name = metric.name();
    if (name == "cache_miss_share" && CountsL2(hardware)) continue;
    const auto* level = std::find_if(kTopDown.begin(), kTopDown.end(),
                                     [&](std::string_view one) { return name.starts_with(one); });
    if (level == kTopDown.end()) {
      others.Add({Spaced(name), name.ends_with("_share")
                                    ? fmt::format("{:.1f}%", 100 * metric.value())
                                : metric.value() < 100 ? fmt::format("{:.2f}", metric.value())
                                                       : Roughly(metric.value())});
    } else if (name == *level) {
      slots[*level].first = metric.value();
    } else {
      slots[*level].second.push_back(
          fmt::format("{} {}", Spaced(name.substr(level->size() + 1)), Percent(metric.value(), 1)));
    }
  }
  Table top_down("lrlf", screen);
  for (const std::string_view level : kTopDown) {
    if (!slots.contains(level)) continue;
    const auto& [share, parts] = slots[level];
    top_down.AddPrintable({Spaced(level), Percent(share, 1), Bar(share, 1, 20, screen),
                           Printable(fmt::format("{}", fmt::join(parts, ", ")), screen)});
  }
  return others.Render() + (slots.empty()
                                ? "No top-down: this CPU's events for it are unknown or missing.\n"
                                : "Top-down, as shares of the CPU's slots\n" + top_down.Render());
}

}  // namespace

std::string HardwareSection(const Profile& profile, bool all, const Screen& screen) {
  const v1::Hardware& hardware = profile.hardware();
  const auto sentence = [&](const std::string& text) {
    return Wrap(Printable(text, screen), screen.columns, 0, 2);
  };
  if (hardware.events().empty())
    return sentence(fmt::format("No hardware counters: {}.", hardware.unavailable().empty()
                                                                 ? "this profile has none"
                                                                 : hardware.unavailable()));
  std::string text = fmt::format("Hardware counters, over {}\n", Duration(hardware.window_s())) +
                     EventTable(hardware, all, screen) + MetricTables(hardware, screen);
  std::vector<std::string> missing;
  for (const std::string& name : hardware.missing()) {
    if (all || !name.starts_with('_')) missing.push_back(Spaced(name));
  }
  if (!missing.empty())
    text += sentence(fmt::format("This machine cannot count {}.", fmt::join(missing, ", ")));
  const double cpu_s = CpuSeconds(profile.time());
  if (profile.time().spin_s() > kMuchSpin * cpu_s) {
    text +=
        sentence(fmt::format("{} of the CPU time is spin, which is counted too. It inflates IPC "
                             "and retiring, or with `pause` lowers them.",
                             Percent(profile.time().spin_s(), cpu_s)));
  }
  return text;
}

}  // namespace spinctl
