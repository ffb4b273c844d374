#include "lib/base/host_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace spind {
namespace {

constexpr size_t kLongestList = 64 << 10;
constexpr size_t kLongestEntry = 1024;
constexpr int kMostGroups = 6;
using Names = std::vector<std::string>;

absl::Status TooManyHosts(size_t most) {
  return absl::ResourceExhaustedError(
      fmt::format("the list is longer than the limit of {} nodes. Ask in parts, or use the metrics "
                  "for a whole fleet",
                  most));
}

absl::Status NotAList(std::string_view part) {
  return absl::InvalidArgumentError(fmt::format(
      "'{}' is not a host list. Write it like node[01-16,20],gpu3:9517", part.substr(0, 80)));
}

bool ReadNumber(absl::string_view text, uint64_t& number) {
  return text.size() <= 18 && std::all_of(text.begin(), text.end(), absl::ascii_isdigit) &&
         absl::SimpleAtoi(text, &number);
}

// Expands the text between two brackets. Leading zeros fix the width.
absl::StatusOr<Names> ExpandRanges(const std::string& ranges, size_t most) {
  Names numbers;
  for (absl::string_view range : absl::StrSplit(ranges, ',')) {
    range = absl::StripAsciiWhitespace(range);
    const size_t dash = range.find('-');
    uint64_t low = 0;
    uint64_t high = 0;
    if (!ReadNumber(range.substr(0, dash), low) || !ReadNumber(range.substr(dash + 1), high) ||
        high < low)
      return NotAList("[" + ranges + "]");
    if (numbers.size() + (high - low) >= most) return TooManyHosts(most);
    for (; low <= high; ++low)
      numbers.push_back(fmt::format("{:0{}}", low, std::min(dash, range.size())));
  }
  return numbers;
}

// An entry with several groups of brackets gives every combination.
absl::StatusOr<Names> ExpandEntry(const std::string& entry, size_t most) {
  const bool is_ipv6 = entry.starts_with('[') && entry.find(':') < entry.find(']');
  if (is_ipv6) return Names{entry};
  if (std::ranges::count(entry, '[') > kMostGroups) return NotAList(entry);
  Names names = {""};
  for (size_t at = 0; at < entry.size();) {
    const size_t open = std::min(entry.find('[', at), entry.size());
    for (std::string& name : names) name += entry.substr(at, open - at);
    if (names[0].size() > kLongestEntry) return NotAList(entry);
    if (open == entry.size()) break;
    const size_t close = entry.find(']', open);
    if (close == std::string::npos) return NotAList(entry);
    const auto numbers = ExpandRanges(entry.substr(open + 1, close - open - 1), most);
    RETURN_IF_ERROR(numbers.status());
    if (names.size() * numbers->size() > most) return TooManyHosts(most);
    Names longer;
    for (const std::string& name : names) {
      for (const std::string& number : *numbers) longer.push_back(name + number);
    }
    names = std::move(longer);
    at = close + 1;
  }
  return names;
}

Names SplitOutsideBrackets(std::string_view text) {
  Names entries(1);
  bool inside = false;
  for (const char c : text) {
    inside = c == '[' || (inside && c != ']');
    if (inside || (c != ',' && !absl::ascii_isspace(c))) {
      entries.back() += c;
    } else if (!entries.back().empty()) {
      entries.emplace_back();
    }
  }
  if (entries.back().empty()) entries.pop_back();
  return entries;
}

}  // namespace

absl::StatusOr<std::vector<HostPort>> ParseHostList(std::string_view text, size_t most) {
  if (text.size() > kLongestList) return TooManyHosts(most);
  std::vector<HostPort> hosts;
  std::set<std::string> seen;
  size_t named = 0;
  for (const std::string& entry : SplitOutsideBrackets(text)) {
    const auto names = ExpandEntry(entry, most);
    RETURN_IF_ERROR(names.status());
    // This limit is far above `most`, because a host file names a node once for each core.
    if ((named += names->size()) > kLongestList) return TooManyHosts(most);
    for (const std::string& name : *names) {
      const auto address = HostPort::Parse(name, kDefaultPort);
      if (!address.ok()) return NotAList(entry);
      if (seen.insert(address->Text()).second) hosts.push_back(*address);
    }
    if (hosts.size() > most) return TooManyHosts(most);
  }
  if (hosts.empty()) return NotAList(text);
  return hosts;
}

}  // namespace spind
