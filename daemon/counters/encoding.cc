#include "daemon/counters/encoding.h"

#include <fmt/format.h>
#include <linux/perf_event.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "lib/base/fd.h"

namespace spind {
namespace {

using Pair = std::pair<std::string, std::string>;

constexpr std::array<std::string_view, 3> kConfigs = {"config", "config1", "config2"};

std::string ReadLine(const std::filesystem::path& path) {
  return std::string(absl::StripAsciiWhitespace(ReadFile(path, 4096).value_or("")));
}

// `layout` is like "config:0-7,32-35": the value's bits fill those ranges, lowest first.
absl::Status Place(const std::string& term, uint64_t value, const std::string& layout,
                   EventCode& code) {
  const Pair parts = absl::StrSplit(layout, ':');
  const size_t word = std::find(kConfigs.begin(), kConfigs.end(), parts.first) - kConfigs.begin();
  if (word == kConfigs.size())
    return absl::NotFoundError(fmt::format("the PMU has no term '{}'", term));
  for (const absl::string_view range : absl::StrSplit(parts.second, ',')) {
    const Pair ends = absl::StrSplit(range, '-');
    uint32_t low = 0;
    uint32_t high = 0;
    if (!absl::SimpleAtoi(ends.first, &low) ||
        !absl::SimpleAtoi(ends.second.empty() ? ends.first : ends.second, &high) || high > 63)
      return absl::NotFoundError(fmt::format("the layout of '{}' makes no sense", term));
    for (uint32_t bit = low; bit <= high; ++bit, value >>= 1)
      code.config[word] |= (value & 1) << bit;
  }
  return value == 0 ? absl::OkStatus()
                    : absl::InvalidArgumentError(
                          fmt::format("the value of '{}' does not fit in {}", term, layout));
}

absl::Status AddTerms(const std::string& terms, const std::filesystem::path& pmu,
                      bool allow_aliases, EventCode& code) {
  for (const absl::string_view text : absl::StrSplit(terms, ',')) {
    auto [term, number] = Pair(absl::StrSplit(text, absl::MaxSplits('=', 1)));
    absl::StripAsciiWhitespace(&term);
    absl::StripAsciiWhitespace(&number);
    if (const std::string alias =
            allow_aliases && number.empty() ? ReadLine(pmu / "events" / term) : "";
        !alias.empty()) {
      RETURN_IF_ERROR(AddTerms(alias, pmu, false, code));
      continue;
    }
    uint64_t value = 1;
    if (term.empty() || (!number.empty() && !(absl::StartsWithIgnoreCase(number, "0x")
                                                  ? absl::SimpleHexAtoi(number, &value)
                                                  : absl::SimpleAtoi(number, &value))))
      return absl::InvalidArgumentError(
          fmt::format("'{}' should be like event=0x3c", std::string(text)));
    const bool whole = std::count(kConfigs.begin(), kConfigs.end(), term) > 0;
    RETURN_IF_ERROR(
        Place(term, value, whole ? term + ":0-63" : ReadLine(pmu / "format" / term), code));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<EventCode> EncodeEvent(const std::string& event, const std::filesystem::path& pmus) {
  const std::vector<std::string> parts = absl::StrSplit(event, '/');
  if (parts.size() != 3 || parts[0].empty() || !parts[2].empty())
    return absl::InvalidArgumentError(
        fmt::format("'{}' should be like cpu/event=0x3c,umask=1/", event));
  EventCode code;
  // The kernel's generic events have types, but no folders.
  if (parts[0] == "hardware" || parts[0] == "cache") {
    code.type = parts[0] == "cache" ? PERF_TYPE_HW_CACHE : PERF_TYPE_HARDWARE;
  } else if (!absl::SimpleAtoi(ReadLine(pmus / parts[0] / "type"), &code.type)) {
    return absl::NotFoundError(fmt::format("there is no PMU '{}'", parts[0]));
  }
  RETURN_IF_ERROR(AddTerms(parts[1], pmus / parts[0], true, code));
  return code;
}

}  // namespace spind
