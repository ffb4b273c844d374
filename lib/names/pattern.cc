#include "lib/names/pattern.h"

#include <fnmatch.h>

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "lib/base/spelling.h"
#include "lib/names/demangle.h"

namespace spind {
namespace {

bool IsOfIdentifier(char letter) { return absl::ascii_isalnum(letter) || letter == '_'; }

std::string LastIdentifier(std::string_view name) {
  const auto last = std::find_if(name.rbegin(), name.rend(), IsOfIdentifier);
  return absl::AsciiStrToLower(
      std::string(std::find_if_not(last, name.rend(), IsOfIdentifier).base(), last.base()));
}

bool HoldsInAnyCase(std::string_view text, std::string_view lower_case) {
  const auto same = [](char letter, char lower) { return absl::ascii_tolower(letter) == lower; };
  return lower_case.empty() || std::search(text.begin(), text.end(), lower_case.begin(),
                                           lower_case.end(), same) != text.end();
}

// Fortran's compilers write names in lower case, with a module before them or a _ after them.
bool MayBeFortran(std::string_view name) {
  return std::ranges::none_of(name, [](char c) { return absl::ascii_isupper(c) || c == '('; }) &&
         (name.ends_with('_') || name.find("::") != std::string_view::npos);
}

// Tries the whole name, and the name without each of its outer scopes.
bool MatchesInSomeScope(const std::string& glob, const std::string& name, int flags) {
  const size_t arguments = name.find('(', name.starts_with('(') ? 1 : 0);
  for (size_t at = 0; at < std::min(arguments, name.size()); ++at) {
    const bool starts =
        at == 0 || name[at - 1] == ':' || name[at - 1] == '.' || name[at - 1] == ' ';
    if (starts &&
        fnmatch(glob.c_str(), absl::StrReplaceAll(&name[at], {{" ", ""}}).c_str(), flags) == 0)
      return true;
  }
  return false;
}

}  // namespace

Pattern::Pattern(std::string_view text)
    : glob_(absl::StrReplaceAll(std::string(text), {{" ", ""}, {"[", "\\["}})),
      word_(LastIdentifier(text.substr(0, text.find_first_of("(<")))) {
  // A mangled name spells these with a letter or two.
  if (text.find("operator") != std::string_view::npos || word_ == "std") word_.clear();
}

bool Pattern::Matches(std::string_view name) const {
  if (glob_.find_first_of("(<") != std::string::npos) {
    // What follows the arguments, or the template's, may be left out.
    for (const char* rest : {"", "const", "(*"}) {
      if (MatchesInSomeScope(glob_ + rest, std::string(name), 0)) return true;
    }
  }
  const bool has_arguments = name.find_first_of("(<") != std::string_view::npos;
  std::string plain = has_arguments ? WithoutArguments(name) : std::string(name);
  if (const size_t region = name.find("._omp_fn."); has_arguments && region != std::string::npos)
    plain += name.substr(region, name.find(']', region) - region);
  if (MatchesInSomeScope(glob_, plain, 0)) return true;
  if (!MayBeFortran(name)) return false;
  if (plain.ends_with('_')) plain.pop_back();
  return MatchesInSomeScope(glob_, absl::StrReplaceAll(plain, {{"_mp_", "::"}}), FNM_CASEFOLD);
}

bool Pattern::MayMatch(std::string_view symbol) const { return HoldsInAnyCase(symbol, word_); }

// One slip leaves one half of the word as it was, even if it swaps the middle letters.
bool Pattern::MayBeNear(std::string_view symbol) const {
  const std::string_view word = word_;
  const size_t half = std::min(word.size(), std::max<size_t>(2, (word.size() - 1) / 2));
  return !word.empty() && (HoldsInAnyCase(symbol, word.substr(0, half)) ||
                           HoldsInAnyCase(symbol, word.substr(word.size() - half)));
}

std::vector<std::string> Pattern::Nearest(const std::vector<std::string>& names) const {
  constexpr size_t kMost = 3;
  std::set<std::pair<size_t, std::string>> ranked;
  for (const std::string& name : names) {
    std::string plain = WithoutArguments(name);
    const std::string own = LastIdentifier(plain);
    const bool holds = word_.size() > 3 && own.find(word_) != std::string::npos;
    const size_t distance = EditDistance(own, word_);
    if (holds || 3 * distance <= word_.size() + 1) ranked.emplace(distance, std::move(plain));
  }
  std::vector<std::string> nearest;
  for (const auto& [distance, name] : ranked) {
    if (nearest.size() < kMost) nearest.push_back(name);
  }
  return nearest;
}

}  // namespace spind
