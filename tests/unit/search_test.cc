#include "client/compare/search.h"

#include <random>

#include "client/compare/candidates.h"
#include "tests/unit/support.h"

namespace spinctl {
namespace {

using spind::v1::Trial;
using spind::v1::Tuning;

// A command that takes a second, times the value of each of its settings, give or take 1%.
struct MadeUpCommand {
  Tuning Tune(const std::vector<int>& percents, double budget_s) {
    Tuning tuning;
    tuning.set_budget_s(budget_s);
    for (size_t i = 0; i < percents.size(); ++i)
      AddTrial({{"V" + std::to_string(i), std::to_string(percents[i])}}, "--try", tuning);
    const auto measure = [this](const Trial* trial, double limit_s) {
      const double wall_s = TimeWith(trial) * std::uniform_real_distribution(0.99, 1.01)(random);
      spent_s += std::min(wall_s, limit_s);
      ++runs[trial == nullptr ? "" : trial->env().begin()->first];
      return Search::Outcome{{std::min(wall_s, limit_s), wall_s}, false, false, wall_s > limit_s};
    };
    Search(tuning, {5, 1, [=, this] { return budget_s - spent_s; }}, measure).Run();
    return tuning;
  }

  static double TimeWith(const Trial* trial) {
    double seconds = 1;
    for (const auto& [name, value] : (trial == nullptr ? Trial::default_instance() : *trial).env())
      seconds *= std::stod(value) / 100;
    return seconds;
  }

  std::mt19937 random{1};
  double spent_s = 0;
  std::map<std::string, int> runs;
};

RC_GTEST_PROP(TuneSearch, KeepsItsBudgetAndExportsOnlyWhatFreshRunsConfirm, ()) {
  const auto percents = *rc::gen::container<std::vector<int>>(*rc::gen::inRange<size_t>(0, 9),
                                                              rc::gen::inRange(30, 900));
  const double budget_s = *rc::gen::inRange(1, 200);
  MadeUpCommand command;
  const Tuning tuning = command.Tune(percents, budget_s);
  RC_ASSERT(command.spent_s <= budget_s + 1e-9);
  const auto winner = std::ranges::find_if(
      tuning.trials(), [](const Trial& trial) { return trial.fresh() && trial.accepted(); });
  RC_ASSERT((winner == tuning.trials().end()) == tuning.env().empty());
  if (winner != tuning.trials().end()) RC_ASSERT(MadeUpCommand::TimeWith(&*winner) < 1);
  if (!tuning.out_of_time() && std::ranges::any_of(percents, [](int one) { return one < 90; }))
    RC_ASSERT(!tuning.env().empty());
  for (const Trial& trial : tuning.trials()) RC_ASSERT(!trial.verdict().empty());
}

TEST(TuneSearch, DropsLosersEarly) {
  MadeUpCommand command;
  const Tuning tuning = command.Tune({800, 130, 50}, 100);
  EXPECT_THAT(command.runs,
              testing::IsSupersetOf(
                  {std::pair<const std::string, int>{"V0", 1}, {"V1", 2}, {"V2", 3 + 5}}));
  EXPECT_EQ(tuning.env().at("V2"), "50");
}

}  // namespace
}  // namespace spinctl
