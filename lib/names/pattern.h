#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spind {

// A function's name as a person writes it, perhaps with * and ?. It may leave out the arguments,
// the outer scopes, and what a Fortran compiler adds.
class Pattern {
 public:
  explicit Pattern(std::string_view text);

  // `name` is demangled.
  bool Matches(std::string_view name) const;

  // These two are quick, and work on a mangled name too. The first is true of every name that
  // matches, and the second of most that differ by a slip.
  bool MayMatch(std::string_view symbol) const;
  bool MayBeNear(std::string_view symbol) const;

  // The few of `names` that were most likely meant, nearest first.
  std::vector<std::string> Nearest(const std::vector<std::string>& names) const;

 private:
  std::string glob_;
  std::string word_;  // the last identifier, in lower case
};

}  // namespace spind
