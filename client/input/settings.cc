#include "client/input/settings.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace spinctl {

absl::StatusOr<std::map<std::string, std::string>> ParseSettings(const std::string& text) {
  absl::Status malformed = absl::InvalidArgumentError(
      "give NAME=VALUE, or several with spaces between them, as in --try 'OMP_NUM_THREADS=2 A=1'");
  std::map<std::string, std::string> env;
  for (const absl::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty())) {
    const std::string name(word.substr(0, word.find('=')));
    if (name.empty() || name.size() == word.size() || absl::ascii_isdigit(name[0]) ||
        !std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; }))
      return malformed;
    env[name] = std::string(word.substr(name.size() + 1));
  }
  if (env.empty() || !std::ranges::all_of(text, absl::ascii_isascii)) return malformed;
  return env;
}

}  // namespace spinctl
