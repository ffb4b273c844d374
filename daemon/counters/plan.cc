#include "daemon/counters/plan.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <cmath>
#include <regex>

#include "absl/strings/ascii.h"
#include "daemon/counters/formula.h"
#include "lib/base/fd.h"

namespace spind {
namespace {

constexpr size_t kMaxTableBytes = 256 << 10;
constexpr size_t kMaxPatternBytes = 512;

class PlanReader {
 public:
  PlanReader(const std::string& origin, const std::string& cpu, const std::filesystem::path& pmus)
      : origin_(origin), cpu_(cpu), pmus_(pmus) {}

  absl::StatusOr<CounterPlan> Read(const toml::table& file) {
    RETURN_IF_ERROR(CheckKeys(file, {"table"}));
    const toml::array* tables = file["table"].as_array();
    if (tables == nullptr || !tables->is_array_of_tables())
      return Wrong(file, "it needs a section that starts with [[table]]");
    for (const toml::node& table : *tables) RETURN_IF_ERROR(ReadTable(*table.as_table()));
    return std::move(plan_);
  }

 private:
  absl::Status Wrong(const toml::node& node, std::string_view problem) const {
    return absl::InvalidArgumentError(
        fmt::format("{}:{}: {}", origin_, node.source().begin.line, problem));
  }

  absl::Status CheckKeys(const toml::table& table,
                         const std::vector<std::string_view>& known) const {
    for (const auto& [key, value] : table) {
      if (std::count(known.begin(), known.end(), key.str()) == 0)
        return Wrong(value, fmt::format("there is no key '{}' here. Choose from {}", key.str(),
                                        fmt::join(known, ", ")));
    }
    return absl::OkStatus();
  }

  template <typename Visit>
  absl::Status ForEach(const toml::node* list, Visit visit) const {
    if (list == nullptr) return absl::OkStatus();
    if (!list->is_array()) return Wrong(*list, "this should be a list, in [ ]");
    for (const toml::node& item : *list->as_array()) RETURN_IF_ERROR(visit(item));
    return absl::OkStatus();
  }

  absl::StatusOr<std::pair<std::string, std::string>> Definition(const toml::node& node) const {
    static const std::regex kName("[A-Za-z_][A-Za-z0-9_]*");
    const std::string text = node.value_or<std::string>("");
    const size_t equals = text.find('=');
    std::string name(absl::StripAsciiWhitespace(text.substr(0, equals)));
    if (equals == std::string::npos || name.size() > kMaxPatternBytes ||
        !std::regex_match(name, kName))
      return Wrong(node, "this should be text like \"name = definition\"");
    if (names_.contains(name))
      return Wrong(node, fmt::format("'{}' is defined already. Choose another name", name));
    return std::pair(name, std::string(absl::StripAsciiWhitespace(text.substr(equals + 1))));
  }

  absl::Status ReadEvent(const toml::node& node) {
    const auto event = Definition(node);
    RETURN_IF_ERROR(event.status());
    const auto code = EncodeEvent(event->second, pmus_);
    if (absl::IsInvalidArgument(code.status())) return Wrong(node, MessageOf(code.status()));
    plan_.groups.back().push_back({event->first, code.ok() ? std::optional(*code) : std::nullopt});
    names_[event->first] = 1;
    return absl::OkStatus();
  }

  absl::Status ReadMetric(const toml::node& node) {
    const auto metric = Definition(node);
    RETURN_IF_ERROR(metric.status());
    if (const auto value = Evaluate(metric->second, names_); !value.ok())
      return Wrong(node, MessageOf(value.status()));
    names_[plan_.metrics.emplace_back(*metric).first] = 1;
    return absl::OkStatus();
  }

  absl::Status ReadTable(const toml::table& table) {
    RETURN_IF_ERROR(CheckKeys(table, {"name", "cpus", "source", "groups", "metrics"}));
    if (!table["name"].is_string()) return Wrong(table, "the table needs a name, in quotes");
    if (const toml::node* cpus = table.get("cpus"); cpus != nullptr) {
      const std::string pattern = cpus->value_or<std::string>("");
      try {
        if (pattern.empty() || pattern.size() > kMaxPatternBytes)
          throw std::regex_error(std::regex_constants::error_space);
        if (!std::regex_match(cpu_, std::regex(pattern, std::regex::icase)))
          return absl::OkStatus();
      } catch (const std::regex_error&) {
        return Wrong(
            *cpus,
            fmt::format("cpus should be a short regular expression, for names like {}", cpu_));
      }
    }
    plan_.tables.push_back(table["name"].value_or<std::string>(""));
    RETURN_IF_ERROR(ForEach(table.get("groups"), [&](const toml::node& group) {
      plan_.groups.emplace_back();
      return ForEach(&group, [&](const toml::node& event) { return ReadEvent(event); });
    }));
    return ForEach(table.get("metrics"),
                   [&](const toml::node& metric) { return ReadMetric(metric); });
  }

  const std::string& origin_;
  const std::string& cpu_;
  const std::filesystem::path& pmus_;
  CounterPlan plan_;
  Values names_;
};

}  // namespace

std::string_view BuiltInTables() {
  return
#include "counters/tables.toml.inc"
      ;
}

absl::StatusOr<CounterPlan> CounterPlan::Parse(std::string_view toml, const std::string& origin,
                                               const std::string& cpu,
                                               const std::filesystem::path& pmus) {
  try {
    return PlanReader(origin, cpu, pmus).Read(toml::parse(toml));
  } catch (const toml::parse_error& error) {
    return absl::InvalidArgumentError(fmt::format("{}:{}: {}. It must be TOML, in UTF-8", origin,
                                                  error.source().begin.line, error.description()));
  }
}

absl::StatusOr<CounterPlan> CounterPlan::Load(const std::string& path) {
  if (path.empty()) return Parse(BuiltInTables(), "built in", NameOfCpu(), kPmuFolder);
  const auto text = ReadFile(path, kMaxTableBytes + 1);
  if (!text.ok())
    return absl::NotFoundError(
        fmt::format("--events: {}. Name a file of counter tables", MessageOf(text.status())));
  if (text->size() > kMaxTableBytes)
    return absl::InvalidArgumentError(fmt::format(
        "{} is over the limit of {} KB. Keep only this site's tables", path, kMaxTableBytes >> 10));
  return Parse(*text, path, NameOfCpu(), kPmuFolder);
}

void CounterPlan::AddMetrics(v1::Hardware& hardware) const {
  constexpr double kLargest = 1e30;
  Values values;
  for (const v1::HardwareEvent& event : hardware.events()) {
    if (event.counted_s() > 0) values[event.name()] = static_cast<double>(event.count());
  }
  for (const auto& [name, formula] : metrics) {
    const auto value = Evaluate(formula, values);
    if (!value.ok() || !(std::abs(*value) < kLargest)) continue;
    // Events that were counted at different times can make a difference come out below zero.
    values[name] = std::max(0.0, *value);
    if (name.starts_with('_')) continue;
    v1::Metric& metric = *hardware.add_metrics();
    metric.set_name(name);
    metric.set_value(values[name]);
  }
}

}  // namespace spind
