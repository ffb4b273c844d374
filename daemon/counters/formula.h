#pragma once

#include <map>
#include <string>
#include <string_view>

#include "lib/base/status.h"

namespace spind {

using Values = std::map<std::string, double, std::less<>>;

// Evaluates a formula of numbers, names, + - * / and parentheses. The result is not finite if a
// value is not finite or a divisor is 0. Fails if the text is malformed or has a name that `values`
// lacks.
absl::StatusOr<double> Evaluate(std::string_view formula, const Values& values);

}  // namespace spind
