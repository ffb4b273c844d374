#pragma once

#include <algorithm>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

namespace spind {

// How many letters must be added, dropped or changed. Case does not count.
inline size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t changed = diagonal + (std::tolower(letter) == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({changed, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// The known word that `typed` was probably meant to be, or nothing.
inline std::string_view LikelyWord(std::string_view typed,
                                   const std::vector<std::string_view>& known) {
  const std::string_view nearest = *std::min_element(
      known.begin(), known.end(),
      [&](auto a, auto b) { return EditDistance(typed, a) < EditDistance(typed, b); });
  return 2 * EditDistance(typed, nearest) <= std::max(typed.size(), nearest.size()) ? nearest : "";
}

}  // namespace spind
