// Finds the best of some trials within a budget. docs/commands.md describes the steps.
#pragma once

#include <functional>
#include <map>

#include "client/compare/trial.h"

namespace spinctl {

class Search {
 public:
  struct Outcome {
    Cost cost;
    bool failed = false;
    bool stops = false;  // the whole search must end
    bool cut_short = false;
  };
  struct Limits {
    int fresh_runs;
    double first_run_s;
    std::function<double()> seconds_left;
  };
  // Runs the command with a trial's settings, or with none if it is null. It ends a run that
  // reaches the limit.
  using Measure = std::function<Outcome(const spind::v1::Trial*, double limit_s)>;

  Search(spind::v1::Tuning& tuning, Limits limits, Measure measure)
      : tuning_(tuning), limits_(std::move(limits)), measure_(std::move(measure)) {}

  // Judges the tuning's trials, adds more as it learns, and sets `env` if one is confirmed.
  void Run();

 private:
  using Trials = std::vector<spind::v1::Trial*>;
  struct Pairs {
    std::vector<Cost> without;
    std::vector<Cost> with;
  };

  void Sift(Trials trials);
  bool RunRound(const Trials& trials, double reserve_s);
  bool IsAlive(const spind::v1::Trial& trial);
  Trials Untried();
  Trials BestFirst();
  void Confirm(spind::v1::Trial& trial);
  double Longest(const spind::v1::Trial* trial) const;

  spind::v1::Tuning& tuning_;
  const Limits limits_;
  const Measure measure_;
  std::map<const spind::v1::Trial*, Pairs> pairs_;
  std::map<const spind::v1::Trial*, double> longest_s_;
  std::vector<Cost> plain_;
  bool stopped_ = false;
};

}  // namespace spinctl
