#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <chrono>

#include "client/commands/deadline.h"
#include "client/commands/output_file.h"
#include "client/commands/profiled_run.h"
#include "client/commands/signals.h"
#include "client/compare/candidates.h"
#include "client/compare/search.h"
#include "client/views/comparison.h"
#include "client/views/findings.h"
#include "client/views/json.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

// Unless the user sets a budget, the search may take as long as this many runs.
constexpr int kRunsOfSearch = 30;

std::string DescribeEnd(int wait_status) {
  return WIFSIGNALED(wait_status) ? fmt::format("was killed by signal {}", WTERMSIG(wait_status))
                                  : fmt::format("exited with status {}", WEXITSTATUS(wait_status));
}

class Tuner {
 public:
  explicit Tuner(const Options& options) : options_(options) {}

  // Returns a wait status.
  int Tune() {
    const int runs_in_budget = kRunsOfSearch + 2 * options_.runs;
    Say(fmt::format(
        "this runs the command several times, within a budget of {}: once to profile it, then to "
        "search for settings, then {} times with the best and {} without. Only the first run's "
        "output is shown",
        options_.budget_s > 0 ? Duration(options_.budget_s)
                              : fmt::format("{} times its own length", runs_in_budget),
        options_.runs, options_.runs));
    const ProfiledRun first = RunProfiled(options_, {.streams = {Input(), STDERR_FILENO, -1}});
    if (!first.profile.ok())
      return Fail(spind::MessageOf(first.profile.status()), first.wait_status);
    if (first.wait_status != 0)
      return Fail(
          fmt::format("the command {}. Tune one that succeeds", DescribeEnd(first.wait_status)),
          first.wait_status);
    if (!first.profile->diagnosed() && options_.tries.empty())
      return Fail("the command used too little CPU time for a diagnosis. Tune a longer run", 0);
    tuning_.set_command(first.profile->command());
    *tuning_.mutable_findings() = first.profile->findings();
    for (const v1::Finding& finding : tuning_.findings())
      Say(Verdict(finding, first.profile->wall_s()));
    tuning_.set_budget_s(options_.budget_s > 0 ? options_.budget_s
                                               : runs_in_budget * first.profile->wall_s());
    PlanTrials(*first.profile, options_.tries, tuning_);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const Search::Limits limits{options_.runs, first.profile->wall_s(), [this] {
                                  const std::chrono::duration<double> spent =
                                      std::chrono::steady_clock::now() - start_;
                                  return tuning_.budget_s() - spent.count();
                                }};
    Search(tuning_, limits, std::bind_front(&Tuner::Measure, this)).Run();
    if (failure_ != 0) return failure_;
    const absl::Status printed =
        Print(options_.json ? JsonView(tuning_) : TuningView(tuning_, Screen::Of(STDOUT_FILENO)));
    return printed.ok() ? 0 : Fail(spind::MessageOf(printed), 0);
  }

 private:
  struct Rerun {
    int wait_status = W_EXITCODE(kCannotRun, 0);
    int stop_signal = 0;
    Cost cost;
    bool cut_short = false;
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
  Rerun RunWith(const v1::Trial* trial, double limit_s) const {
    Surroundings surroundings{.streams = {Input(), null_.get(), null_.get()}};
    if (trial != nullptr) surroundings.env = {trial->env().begin(), trial->env().end()};
    const auto child = Child::Fork(options_.command, surroundings);
    const auto start = std::chrono::steady_clock::now();
    if (!child.ok() || (*child)->Release() != 0) return {};
    Deadline deadline((*child)->pid(), limit_s);
    const int status = (*child)->Wait();
    const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
    return {status,
            (*child)->stop_signal(),
            {wall.count(), (*child)->cpu_s() + ReapOrphans()},
            deadline.Passed()};
  }

  Search::Outcome Measure(const v1::Trial* trial, double limit_s) {
    const Rerun rerun = RunWith(trial, limit_s);
    if (rerun.cut_short) {
      KillOrphans();
      Say(fmt::format("ended a run after {}, to keep within the budget",
                      Duration(rerun.cost.wall_s)));
    } else if (rerun.stop_signal != 0) {
      failure_ = Fail("stopped before the runs were done", W_EXITCODE(0, rerun.stop_signal));
    } else if (rerun.wait_status != 0 && trial == nullptr) {
      failure_ = Fail(fmt::format("run again, the command {}. Tune one that can be repeated",
                                  DescribeEnd(rerun.wait_status)),
                      rerun.wait_status);
    } else {
      Say(fmt::format(
          "run {}, {}: {}", ++runs_,
          trial == nullptr ? "no setting"
                           : fmt::format("{}", fmt::join(Assignments(trial->env()), " ")),
          rerun.wait_status != 0 ? DescribeEnd(rerun.wait_status)
                                 : fmt::format("{} wall, {} CPU", Duration(rerun.cost.wall_s),
                                               Duration(rerun.cost.cpu_s))));
    }
    return {rerun.cost, rerun.wait_status != 0, failure_ != 0, rerun.cut_short};
  }

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int runs_ = 0;
  int failure_ = 0;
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
