#include "daemon/counters/formula.h"

#include <fmt/format.h>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace spind {
namespace {

constexpr int kMaxNesting = 32;

class Evaluator {
 public:
  Evaluator(std::string_view text, const Values& values) : rest_(text), values_(values) {}

  absl::StatusOr<double> Whole() {
    const double value = Sum(0);
    if (!Take('\0')) Fail("an operator");
    RETURN_IF_ERROR(status_);
    return value;
  }

 private:
  bool Take(char wanted) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t")));
    if (rest_.empty() || rest_[0] != wanted) return rest_.empty() && wanted == '\0';
    rest_.remove_prefix(1);
    return true;
  }

  double Fail(std::string_view expected) {
    status_.Update(absl::InvalidArgumentError(
        fmt::format("{} should come {}", expected,
                    rest_.empty() ? "at the end" : fmt::format("before '{}'", rest_))));
    return 0;
  }

  double Sum(int depth) {
    double value = Product(depth);
    for (bool plus = false; (plus = Take('+')) || Take('-');)
      value += plus ? Product(depth) : -Product(depth);
    return value;
  }

  double Product(int depth) {
    double value = Operand(depth);
    for (bool times = false; (times = Take('*')) || Take('/');)
      value = times ? value * Operand(depth) : value / Operand(depth);
    return value;
  }

  double Operand(int depth) {
    if (Take('(')) {
      if (depth == kMaxNesting) return Fail("no more parentheses");
      const double value = Sum(depth + 1);
      return Take(')') ? value : Fail("')'");
    }
    const auto* end = std::find_if(rest_.begin(), rest_.end(), [](char c) {
      return !absl::ascii_isalnum(c) && c != '_' && c != '.';
    });
    const std::string word(rest_.begin(), end);
    if (word.empty()) return Fail("a number or a name");
    rest_.remove_prefix(word.size());
    if (double number = 0; absl::ascii_isdigit(word[0]) && absl::SimpleAtod(word, &number))
      return number;
    if (const auto found = values_.find(word); found != values_.end()) return found->second;
    status_.Update(
        absl::NotFoundError(fmt::format("no event or earlier metric is called '{}'", word)));
    return 0;
  }

  std::string_view rest_;
  const Values& values_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<double> Evaluate(std::string_view formula, const Values& values) {
  return Evaluator(formula, values).Whole();
}

}  // namespace spind
