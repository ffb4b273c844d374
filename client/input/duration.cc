#include "client/input/duration.h"

#include <fmt/format.h>

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"

namespace spinctl {
namespace {

constexpr double kLongest = 366 * 24 * 3600;

// Seconds, minutes:seconds or hours:minutes:seconds, as Slurm has them.
std::optional<double> ParseClock(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, ':');
  if (parts.size() > 3) return std::nullopt;
  double seconds = 0;
  for (const std::string& part : parts) {
    double value = 0;
    if (part.find_first_not_of("0123456789.") != std::string::npos ||
        !absl::SimpleAtod(part, &value) || (&part != parts.data() && value >= 60)) {
      return std::nullopt;
    }
    seconds = seconds * 60 + value;
  }
  return seconds;
}

std::optional<double> ParseUnits(const std::string& text) {
  const std::string plain = absl::StrReplaceAll(text, {{" ", ""},
                                                       {"seconds", "s"},
                                                       {"second", "s"},
                                                       {"secs", "s"},
                                                       {"sec", "s"},
                                                       {"minutes", "m"},
                                                       {"minute", "m"},
                                                       {"mins", "m"},
                                                       {"min", "m"},
                                                       {"hours", "h"},
                                                       {"hour", "h"}});
  absl::Duration duration;
  if (plain.empty() || absl::ascii_isdigit(plain.back()) ||
      !absl::ParseDuration(plain, &duration)) {
    return std::nullopt;
  }
  return absl::ToDoubleSeconds(duration);
}

// 7d, 2 days, or Slurm's 1-12:00:00.
std::optional<double> ParseDays(const std::string& text) {
  const size_t end = text.find_first_not_of("0123456789.");
  double days = 0;
  if (end == std::string::npos || !absl::SimpleAtod(text.substr(0, end), &days))
    return std::nullopt;
  const std::string rest(absl::StripLeadingAsciiWhitespace(text.substr(end)));
  std::optional<double> seconds;
  if (rest == "d" || rest == "day" || rest == "days") seconds = 0;
  if (rest.starts_with('-') && std::count(rest.begin(), rest.end(), ':') == 2)
    seconds = ParseClock(rest.substr(1));
  return seconds ? std::optional(days * 24 * 3600 + *seconds) : std::nullopt;
}

}  // namespace

absl::StatusOr<double> ParseDuration(std::string_view text, double shortest) {
  std::string lower = absl::AsciiStrToLower(std::string(text));
  absl::StripAsciiWhitespace(&lower);
  std::optional<double> seconds = ParseClock(lower);
  if (!seconds) seconds = ParseUnits(lower);
  if (!seconds) seconds = ParseDays(lower);
  if (!seconds) {
    return absl::InvalidArgumentError(
        fmt::format("'{}' is not a duration. Write it like 90, 10s, 1m30s or 00:01:30", text));
  }
  if (*seconds < shortest || *seconds > kLongest) {
    return absl::InvalidArgumentError(
        fmt::format("'{}' is out of range. Give from {:g}ms to a year", text, shortest * 1e3));
  }
  return *seconds;
}

}  // namespace spinctl
