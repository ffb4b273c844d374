#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <chrono>

#include "client/commands/output_file.h"
#include "client/commands/profiled_run.h"
#include "client/commands/signals.h"
#include "client/compare/trial.h"
#include "client/views/comparison.h"
#include "client/views/findings.h"
#include "client/views/json.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

// Plans a trial for each finding that has settings, and one for all the settings together.
void PlanTrials(v1::Tuning& tuning) {
  v1::Trial together;
  for (const v1::Finding& finding : tuning.findings()) {
    if (finding.env().empty()) continue;
    v1::Trial& trial = *tuning.add_trials();
    trial.add_ids(finding.id());
    *trial.mutable_env() = finding.env();
    together.add_ids(finding.id());
    together.mutable_env()->insert(finding.env().begin(), finding.env().end());
  }
  if (tuning.trials_size() > 1) *tuning.add_trials() = together;
}

std::string DescribeEnd(int wait_status) {
  return WIFSIGNALED(wait_status) ? fmt::format("was killed by signal {}", WTERMSIG(wait_status))
                                  : fmt::format("exited with status {}", WEXITSTATUS(wait_status));
}

class Tuner {
 public:
  explicit Tuner(const Options& options) : options_(options) {}

  // Returns a wait status.
  int Tune() {
    Say(fmt::format(
        "this runs the command several times: once to profile it, then {} times with each piece "
        "of advice and {} without. Only the first run's output is shown",
        options_.runs, options_.runs));
    const ProfiledRun first = RunProfiled(options_, {.streams = {Input(), STDERR_FILENO, -1}});
    if (!first.profile.ok())
      return Fail(spind::MessageOf(first.profile.status()), first.wait_status);
    if (first.wait_status != 0)
      return Fail(
          fmt::format("the command {}. Tune one that succeeds", DescribeEnd(first.wait_status)),
          first.wait_status);
    if (!first.profile->diagnosed())
      return Fail("the command used too little CPU time for a diagnosis. Tune a longer run", 0);
    tuning_.set_command(first.profile->command());
    *tuning_.mutable_findings() = first.profile->findings();
    for (const v1::Finding& finding : tuning_.findings())
      Say(Verdict(finding, first.profile->wall_s()));
    PlanTrials(tuning_);
    if (const int status = tuning_.trials().empty() ? 0 : RunTrials(); status != 0) return status;
    const absl::Status printed =
        Print(options_.json ? JsonView(tuning_) : TuningView(tuning_, Screen::Of(STDOUT_FILENO)));
    return printed.ok() ? 0 : Fail(spind::MessageOf(printed), 0);
  }

 private:
  struct Rerun {
    int wait_status = W_EXITCODE(kCannotRun, 0);
    int stop_signal = 0;
    Cost cost;
  };

  static int Fail(const std::string& message, int wait_status) {
    Say(message);
    return wait_status != 0 ? wait_status : W_EXITCODE(kOwnFailure, 0);
  }

  // Every run must get the same input. Only a file can be read again, so other input becomes
  // /dev/null.
  int Input() const {
    struct stat status {};
    const bool is_file = fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode);
    return is_file && lseek(STDIN_FILENO, input_start_, SEEK_SET) >= 0 ? STDIN_FILENO : null_.get();
  }

  // These runs are not profiled, so that our overhead is not in the figures.
  Rerun RunWith(const v1::Trial* trial) const {
    Surroundings surroundings{.streams = {Input(), null_.get(), null_.get()}};
    if (trial != nullptr) surroundings.env = {trial->env().begin(), trial->env().end()};
    const auto child = Child::Fork(options_.command, surroundings);
    const auto start = std::chrono::steady_clock::now();
    if (!child.ok() || (*child)->Release() != 0) return {};
    const int status = (*child)->Wait();
    const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
    return {status, (*child)->stop_signal(), {wall.count(), (*child)->cpu_s() + ReapOrphans()}};
  }

  int RunTrials() {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const int variants = tuning_.trials_size() + 1;
    std::vector<std::vector<Cost>> costs(variants);
    for (int run = 0; run < options_.runs * variants; ++run) {
      // Each round starts with a different variant, so that no variant always follows the same one.
      const int variant = (run + run / variants) % variants;
      v1::Trial* trial = variant == 0 ? nullptr : tuning_.mutable_trials(variant - 1);
      if (trial != nullptr && !trial->verdict().empty()) continue;
      const Rerun rerun = RunWith(trial);
      if (rerun.stop_signal != 0)
        return Fail("stopped before the runs were done", W_EXITCODE(0, rerun.stop_signal));
      const std::string name = trial == nullptr
                                   ? "no setting"
                                   : fmt::format("{}", fmt::join(Assignments(trial->env()), " "));
      if (rerun.wait_status != 0 && trial == nullptr)
        return Fail(fmt::format("run again, the command {}. Tune one that can be repeated",
                                DescribeEnd(rerun.wait_status)),
                    rerun.wait_status);
      if (rerun.wait_status != 0) trial->set_verdict("fails");
      costs[variant].push_back(rerun.cost);
      Say(fmt::format("run {} of {}, {}: {}", run + 1, options_.runs * variants, name,
                      rerun.wait_status != 0
                          ? DescribeEnd(rerun.wait_status)
                          : fmt::format("{} wall, {} CPU", Duration(rerun.cost.wall_s),
                                        Duration(rerun.cost.cpu_s))));
    }
    tuning_.set_runs(options_.runs);
    tuning_.set_wall_s(MeanOf(costs[0]).wall_s);
    tuning_.set_cpu_s(MeanOf(costs[0]).cpu_s);
    for (int i = 1; i < variants; ++i) {
      if (tuning_.trials(i - 1).verdict().empty())
        Judge(costs[0], costs[i], *tuning_.mutable_trials(i - 1));
    }
    if (const v1::Trial* best = BestTrial(tuning_)) *tuning_.mutable_env() = best->env();
    return 0;
  }

  const Options& options_;
  const spind::Fd null_{open("/dev/null", O_RDWR | O_CLOEXEC)};
  const off_t input_start_ = lseek(STDIN_FILENO, 0, SEEK_CUR);
  v1::Tuning tuning_;
};

}  // namespace

int Tune(const Options& options) {
  HoldSignals();
  return PassOn(Tuner(options).Tune());
}

}  // namespace spinctl
