#include "client/compare/search.h"

#include "client/compare/candidates.h"

namespace spinctl {

using spind::v1::Trial;

void Search::Run() {
  Sift(Untried());
  for (int i = 0, planned = tuning_.trials_size(); i < planned; ++i) {
    if (tuning_.trials(i).origin() != "advice" || IsAlive(tuning_.trials(i))) continue;
    for (const Environment& env : NeighboursOf(tuning_.trials(i)))
      AddTrial(env, "near the advice", tuning_);
  }
  if (const Trials best = BestFirst(); best.size() > 1) {
    Environment both(best[0]->env().begin(), best[0]->env().end());
    both.insert(best[1]->env().begin(), best[1]->env().end());
    AddTrial(both, "the best two", tuning_);
  }
  Sift(Untried());
  // The best of many noisy results looks better than it is. Each new try also adds a chance that
  // noise passes for a gain, so there are only two.
  const Trials best = BestFirst();
  for (size_t i = 0; i < std::min<size_t>(2, best.size()) && tuning_.env().empty(); ++i)
    Confirm(*best[i]);
  for (Trial* trial : Untried()) trial->set_verdict("not tried");
  tuning_.set_wall_s(MeanOf(plain_).wall_s);
  tuning_.set_cpu_s(MeanOf(plain_).cpu_s);
}

void Search::Sift(Trials trials) {
  const int rounds = std::min(3, limits_.fresh_runs);
  for (int round = 0; round < rounds && !trials.empty(); ++round) {
    const double reserve_s =
        std::min(2 * limits_.fresh_runs * Longest(nullptr), tuning_.budget_s() / 2);
    // If the budget is short, it goes to the trials that come first.
    const auto needed_s = [&] {
      double seconds = Longest(nullptr);
      for (const Trial* trial : trials) seconds += Longest(trial);
      return reserve_s + seconds * (round == 0 ? 2 : 1);
    };
    for (; trials.size() > 1 && needed_s() > limits_.seconds_left(); trials.pop_back())
      tuning_.set_out_of_time(true);
    if (!RunRound(trials, reserve_s)) return;
    std::erase_if(trials, [this](const Trial* trial) { return !IsAlive(*trial); });
  }
}

// Each round starts with a different run, so that none always follows the same one.
bool Search::RunRound(const Trials& trials, double reserve_s) {
  Trials order = trials;
  order.insert(order.begin(), nullptr);
  std::rotate(order.begin(), order.begin() + std::ssize(plain_) % std::ssize(order), order.end());
  std::map<Trial*, Cost> costs;
  for (Trial* trial : order) {
    const double needed_s =
        Longest(trial) + (trial == nullptr || costs.contains(nullptr) ? 0 : Longest(nullptr));
    if (stopped_) return false;
    if (limits_.seconds_left() < needed_s + reserve_s) {
      tuning_.set_out_of_time(true);
      continue;
    }
    const Outcome outcome =
        measure_(trial, limits_.seconds_left() - reserve_s - (needed_s - Longest(trial)));
    stopped_ = outcome.stops;
    if (outcome.cut_short) {
      tuning_.set_out_of_time(true);
      if (trial != nullptr && outcome.cost.wall_s > 2 * Longest(nullptr))
        trial->set_verdict("slower"), trial->set_accepted(false);
      continue;
    }
    longest_s_[trial] = std::max(longest_s_[trial], outcome.cost.wall_s);
    if (!outcome.failed) costs[trial] = outcome.cost;
    if (outcome.failed && trial != nullptr) trial->set_verdict("fails"), trial->set_accepted(false);
  }
  if (stopped_ || !costs.contains(nullptr)) return false;
  plain_.push_back(costs.extract(nullptr).mapped());
  for (const auto& [trial, cost] : costs) {
    Pairs& pairs = pairs_[trial];
    pairs.without.push_back(plain_.back());
    pairs.with.push_back(cost);
    trial->set_runs(pairs.with.size());
    // A second run of such a trial would only use up the budget.
    const bool hopeless = cost.wall_s > 2 * plain_.back().wall_s + 2;
    if (pairs.with.size() > 1) Judge(pairs.without, pairs.with, *trial);
    if (pairs.with.size() == 1) trial->set_verdict(hopeless ? "slower" : "no clear gain");
  }
  return !costs.empty();
}

bool Search::IsAlive(const Trial& trial) {
  const Pairs& pairs = pairs_[&trial];
  return !pairs.with.empty() && trial.verdict() != "fails" && trial.verdict() != "slower" &&
         (pairs.with.size() == 1 || IsPromising(MeanOf(pairs.without), MeanOf(pairs.with)));
}

Search::Trials Search::Untried() {
  Trials trials;
  for (Trial& trial : *tuning_.mutable_trials()) {
    if (trial.verdict().empty()) trials.push_back(&trial);
  }
  return trials;
}

// Wall time weighs twice as much as CPU time. A further setting must earn its place.
Search::Trials Search::BestFirst() {
  constexpr double kPriceOfASetting = 0.06;
  Trials trials;
  for (Trial& trial : *tuning_.mutable_trials()) {
    if (IsAlive(trial)) trials.push_back(&trial);
  }
  std::ranges::stable_sort(trials, {}, [this](const Trial* trial) {
    const Cost with = MeanOf(pairs_[trial].with);
    const Cost without = MeanOf(pairs_[trial].without);
    return 2 * with.wall_s / without.wall_s + with.cpu_s / std::max(without.cpu_s, 1e-6) +
           kPriceOfASetting * static_cast<double>(trial->env().size());
  });
  return trials;
}

void Search::Confirm(Trial& trial) {
  const Trial searched = trial;
  pairs_.erase(&trial);
  for (int run = 0; run < limits_.fresh_runs && trial.verdict() != "fails"; ++run) {
    if (!RunRound({&trial}, 0)) break;
  }
  if (trial.verdict() == "fails") return;
  if (pairs_[&trial].with.size() < 2) {
    trial = searched;
    return;
  }
  trial.set_fresh(true);
  tuning_.set_runs(trial.runs());
  if (trial.accepted()) *tuning_.mutable_env() = trial.env();
}

double Search::Longest(const Trial* trial) const {
  if (const auto found = longest_s_.find(trial); found != longest_s_.end()) return found->second;
  return trial == nullptr ? limits_.first_run_s : Longest(nullptr);
}

}  // namespace spinctl
