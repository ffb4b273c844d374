#pragma once

#include <optional>
#include <vector>

#include "daemon/counters/encoding.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// What to count on one machine, and what to work out from it.
struct CounterPlan {
  struct Event {
    std::string name;
    std::optional<EventCode> code;  // empty if the machine lacks it
  };

  // From the tables in `toml` that fit `cpu`. Errors start with `origin` and a line.
  static absl::StatusOr<CounterPlan> Parse(std::string_view toml, const std::string& origin,
                                           const std::string& cpu,
                                           const std::filesystem::path& pmus);
  // For this machine, from a file; or with no path, from the tables that are built in.
  static absl::StatusOr<CounterPlan> Load(const std::string& path);

  // From the events that `hardware` has.
  void AddMetrics(v1::Hardware& hardware) const;

  std::vector<std::string> tables;
  std::vector<std::vector<Event>> groups;  // each is on the CPU all at once, or not at all
  std::vector<std::pair<std::string, std::string>> metrics;
};

std::string_view BuiltInTables();

// As perf names CPUs: "GenuineIntel-6-6A".
std::string NameOfCpu();

}  // namespace spind
