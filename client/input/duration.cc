#include "client/input/duration.h"

#include <fmt/format.h>

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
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

// 7d, 2 days, 1w, or Slurm's 1-12:00:00.
std::optional<double> ParseDays(const std::string& text) {
  const size_t end = text.find_first_not_of("0123456789.");
  double days = 0;
  if (end == std::string::npos || !absl::SimpleAtod(text.substr(0, end), &days))
    return std::nullopt;
  const std::string rest(absl::StripLeadingAsciiWhitespace(text.substr(end)));
  std::optional<double> seconds;
  if (rest == "w" || rest == "week" || rest == "weeks") days *= 7, seconds = 0;
  if (rest == "d" || rest == "day" || rest == "days") seconds = 0;
  if (rest.starts_with('-') && std::count(rest.begin(), rest.end(), ':') == 2)
    seconds = ParseClock(rest.substr(1));
  return seconds ? std::optional(days * 24 * 3600 + *seconds) : std::nullopt;
}

std::optional<absl::Time> ParseMoment(const std::string& text, absl::Time now) {
  const absl::TimeZone zone = absl::LocalTimeZone();
  if (text == "TODAY" || text == "YESTERDAY")
    return absl::FromCivil(absl::ToCivilDay(now, zone) - (text == "TODAY" ? 0 : 1), zone);
  absl::CivilSecond moment;
  if (std::ranges::count(text, '-') != 2 ||
      !absl::ParseLenientCivilTime(absl::StrReplaceAll(text, {{" ", "T"}}), &moment))
    return std::nullopt;
  return absl::FromCivil(moment, zone);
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

absl::StatusOr<double> ParseSince(std::string_view text, absl::Time now) {
  std::string upper = absl::AsciiStrToUpper(std::string(text));
  absl::StripAsciiWhitespace(&upper);
  if (const std::optional<absl::Time> moment = ParseMoment(upper, now)) {
    const double seconds = absl::ToDoubleSeconds(now - *moment);
    if (seconds > 0 && seconds <= kLongest) return seconds;
    return absl::InvalidArgumentError(
        fmt::format("'{}' is out of range. Give a time in the past year", text));
  }
  auto seconds = ParseDuration(text);
  if (seconds.ok() || absl::StrContains(seconds.status().message(), "out of range")) return seconds;
  return absl::InvalidArgumentError(fmt::format(
      "'{}' is not a duration or a date. Write it like 90s, 24h, 7d, today or 2026-03-01", text));
}

}  // namespace spinctl
