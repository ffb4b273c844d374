#include "lib/diagnose/timeout.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

constexpr double kForever = std::numeric_limits<double>::infinity();
// What putting a pool to sleep and waking it costs: the caller's delay, and each worker's CPU time.
constexpr double kWakeDelay = 30e-6;
constexpr double kWakeCpu = 15e-6;
constexpr double kMostSlowdown = 0.02;
constexpr double kShortAlready = 150e-6;
// A timeout may miss the best saving by this share of that saving, or of the work if that is less.
constexpr double kLeftOver = 0.02;

struct Knob {
  std::string variable;
  double now_s;
  std::vector<std::pair<std::string, double>> choices;  // longest first
};

// The number that a setting starts with.
std::optional<double> NumberIn(const std::string& text) {
  double number = 0;
  if (!absl::SimpleAtod(text.substr(0, text.find_first_not_of(" 0123456789")), &number))
    return std::nullopt;
  return number;
}

// How long a pool spins if its timeout is set to `value`, which starts with a number.
double SecondsOfSetting(const std::string& value, IdleTimeout::Unit unit,
                        const v1::Machine& machine) {
  const double number = NumberIn(value).value_or(0);
  switch (unit) {
    case IdleTimeout::Unit::kLog2Ticks:
      return std::exp2(std::clamp(number, 4.0, 30.0)) / machine.tick_hz();
    case IdleTimeout::Unit::kPauses: {
      const size_t suffix = std::string_view("kmgt").find(value.back());
      return number * std::pow(1000, suffix == std::string::npos ? 0 : suffix + 1) *
             machine.pause_s();
    }
    default:
      return number * (value.ends_with("us") ? 1e-6 : 1e-3);
  }
}

// The timeout that is in force. A runtime's own variable outranks OMP_WAIT_POLICY.
double CurrentTimeout(const Team& team, const v1::Machine& machine) {
  const IdleTimeout& timeout = team.known().idle_timeout;
  const std::string value = absl::AsciiStrToLower(team.Setting(timeout.variable));
  const std::optional<double> number = NumberIn(value);
  // An exponent of 0 asks for the default.
  if (number && (*number > 0 || timeout.unit != IdleTimeout::Unit::kLog2Ticks))
    return SecondsOfSetting(value, timeout.unit, machine);
  if (team.IsOpenMp()) {
    const std::string policy = absl::AsciiStrToLower(team.Setting("OMP_WAIT_POLICY"));
    if (value.starts_with("infinit") || policy == "active") return kForever;
    if (policy == "passive") return 0;
  }
  return SecondsOfSetting(fmt::format("{:.0f}", timeout.default_value), timeout.unit, machine);
}

std::optional<Knob> KnobOf(const Team& team, const v1::Machine& machine) {
  const IdleTimeout& timeout = team.known().idle_timeout;
  if (timeout.variable.empty() ||
      (timeout.unit == IdleTimeout::Unit::kLog2Ticks && machine.tick_hz() <= 0))
    return std::nullopt;
  Knob knob{std::string(timeout.variable), CurrentTimeout(team, machine)};
  for (const std::string_view choice : WordsOf(timeout.choices))
    knob.choices.emplace_back(choice, SecondsOfSetting(std::string(choice), timeout.unit, machine));
  return knob;
}

// Returns the gaps in which a worker has nothing to do, as pairs of a length and a count.
std::vector<std::pair<double, double>> GapsOf(const Team& team) {
  const v1::Runtime& runtime = *team.runtime;
  double life_s = 0;
  for (const v1::Thread* worker : team.workers) life_s += worker->lifetime_s();
  life_s /= std::max(1.0, runtime.threads() - 1.0);
  const double busy_s = (team.WorkerWork() + runtime.sync_spin_s() / runtime.threads()) /
                        std::max(1.0, static_cast<double>(runtime.dispatches()));
  std::vector<std::pair<double, double>> gaps;
  for (const v1::Interval& interval : runtime.intervals()) {
    const auto count = static_cast<double>(interval.count());
    gaps.emplace_back(std::max(interval.seconds() - busy_s, interval.seconds() / 10), count);
    life_s -= interval.seconds() * count;
  }
  // Add the gaps before the first dispatch and after the last.
  const double ends = runtime.dispatches() == 0 ? 1 : 2;
  gaps.emplace_back(std::max(0.0, life_s) / ends, ends);
  return gaps;
}

struct Outcome {
  double saved_s = 0;
  double delay_s = 0;
};

// The gaps predict only the share of idle spin that is saved. The amount of spin was measured.
Outcome Predict(const Teams& teams, double now_s, double timeout_s) {
  Outcome outcome;
  for (const Team* team : teams) {
    if (!team->runtime->dispatches_known()) continue;
    double before_s = 0;
    double after_s = 0;
    double wakes = 0;
    for (const auto& [gap_s, count] : GapsOf(*team)) {
      before_s += count * std::min(gap_s, now_s);
      after_s += count * std::min(gap_s, timeout_s);
      if (gap_s > timeout_s && gap_s <= now_s) wakes += count;
    }
    if (before_s > 0) outcome.saved_s += team->idle_s * (1 - after_s / before_s);
    outcome.saved_s -= wakes * kWakeCpu * team->runtime->threads();
    outcome.delay_s = std::max(outcome.delay_s, wakes * kWakeDelay);
  }
  return outcome;
}

}  // namespace

std::optional<Timeout> ChooseTimeout(const Diagnosis& diagnosis, const Teams& teams, bool crowded) {
  const auto knob = KnobOf(*teams.front(), diagnosis.profile().machine());
  if (!knob || knob->now_s < kShortAlready || !teams.front()->runtime->dispatches_known())
    return std::nullopt;
  std::vector<Timeout> safe;
  double most_s = 0;
  for (const auto& [value, timeout_s] : knob->choices) {
    const Outcome outcome = Predict(teams, knob->now_s, timeout_s);
    if (timeout_s >= knob->now_s ||
        (!crowded && outcome.delay_s > kMostSlowdown * diagnosis.profile().wall_s())) {
      continue;
    }
    safe.push_back({knob->variable, value, knob->now_s, outcome.saved_s});
    most_s = std::max(most_s, outcome.saved_s);
  }
  for (const Timeout& timeout : safe) {
    if (most_s > 0 && most_s - timeout.saved_s <=
                          kLeftOver * std::min(most_s, diagnosis.profile().time().work_s()))
      return timeout;
  }
  return std::nullopt;
}

std::string DescribeGaps(const Team& team, const std::optional<Timeout>& timeout) {
  const v1::Runtime& runtime = *team.runtime;
  std::string text;
  if (timeout)
    text = timeout->now_s == kForever ? " without limit" : " for up to " + Duration(timeout->now_s);
  if (!runtime.dispatches_known()) return text + " between jobs";
  if (runtime.dispatches() == 0) return text + " without ever being given a job";
  text += fmt::format(
      " after each of {}",
      Plural(runtime.dispatches(), team.IsOpenMp() ? "parallel region" : "threaded call"));
  uint64_t passed = 0;
  for (const v1::Interval& interval : runtime.intervals()) {
    if ((passed += interval.count()) * 2 >= runtime.dispatches())
      return text + fmt::format(", about {} apart", Duration(interval.seconds()));
  }
  return text;
}

double WallLostToIdlers(Diagnosis& diagnosis, const Teams& teams) {
  double lost_s = 0;
  for (const Team* team : teams) {
    if (team->main == nullptr) continue;
    std::vector<std::pair<double, int>> changes;
    for (const Team* other : diagnosis.TeamsOf(team->process)) {
      for (const v1::Thread* worker : other->workers) {
        if (other->idle_s <= 0) break;
        // We assume that a worker is awake in one stretch from its start. That is right for a pool
        // that spins only at start-up, and near enough for one that always spins.
        const double awake_s = worker->lifetime_s() - worker->time().blocked_s();
        changes.emplace_back(worker->start_s(), 1);
        changes.emplace_back(worker->start_s() + awake_s, -1);
      }
    }
    std::sort(changes.begin(), changes.end());
    // Count only the time with more threads awake than CPUs. At other times the pools are not why
    // the main thread waits for a CPU.
    double short_s = 0;
    double threads = 1;
    for (size_t i = 0; i + 1 < changes.size(); ++i) {
      threads += changes[i].second;
      short_s += (changes[i + 1].first - changes[i].first) *
                 std::max(0.0, 1 - team->main->cpus_allowed() / std::max(1.0, threads));
    }
    lost_s = std::max(lost_s, std::min(QueuedSeconds(*team->main), short_s));
  }
  return lost_s;
}

}  // namespace spind
