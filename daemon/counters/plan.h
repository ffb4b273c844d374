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

  // Builds a plan from the tables in `toml` that fit `cpu`. Errors start with `origin` and a line.
  static absl::StatusOr<CounterPlan> Parse(std::string_view toml, const std::string& origin,
                                           const std::string& cpu,
                                           const std::filesystem::path& pmus);
  // Builds this machine's plan from a file, or from the built-in tables if `path` is empty.
  static absl::StatusOr<CounterPlan> Load(const std::string& path);

  // Works out the metrics from the events in `hardware`, and adds them to it.
  void AddMetrics(v1::Hardware& hardware) const;

  std::vector<std::string> tables;
  std::vector<std::vector<Event>> groups;  // a group is counted all at once, or not at all
  std::vector<std::pair<std::string, std::string>> metrics;
};

std::string_view BuiltInTables();

// As perf names CPUs: "GenuineIntel-6-6A".
std::string NameOfCpu();

}  // namespace spind
