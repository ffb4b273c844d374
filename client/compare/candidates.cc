#include "client/compare/candidates.h"

#include <set>

#include "absl/strings/numbers.h"
#include "lib/catalog/runtimes.h"

namespace spinctl {
namespace {

void AddThreadCounts(const spind::v1::Profile& profile, spind::v1::Tuning& tuning) {
  std::map<std::string, uint32_t> widest;
  for (const spind::v1::Runtime& runtime : profile.runtimes()) {
    const spind::Runtime& known = spind::RuntimeOf(spind::RuntimeNamed(runtime.name()));
    if (known.thread_variable.empty() ||
        (known.openmp_overrides_threads && runtime.threading() == "openmp"))
      continue;
    uint32_t& threads = widest[std::string(known.thread_variable)];
    threads = std::max(threads, runtime.threads());
    // A pool that a setting keeps small may do better with more threads.
    if (runtime.settings().contains(std::string(known.thread_variable)) &&
        runtime.threads() < profile.cpus_allowed() && runtime.threading() != "serial") {
      const std::string all = std::to_string(profile.cpus_allowed());
      if (runtime.settings().at(std::string(known.thread_variable)) != all)
        AddTrial({{std::string(known.thread_variable), all}}, "thread count", tuning);
    }
  }
  for (const auto& [variable, threads] : widest) {
    for (const uint32_t count : {1U, std::min(threads / 2, profile.cpus_allowed())}) {
      // With a few threads, a job that keeps many busy would take many times as long.
      if (count > 0 && count < threads && profile.time().work_s() / count < 3 * profile.wall_s())
        AddTrial({{variable, std::to_string(count)}}, "thread count", tuning);
    }
  }
}

std::set<std::string> ValuesNear(const std::string& variable, const std::string& value) {
  std::set<std::string> values;
  for (const spind::Runtime& runtime : spind::Runtimes()) {
    const std::vector<std::string_view> choices = spind::WordsOf(runtime.idle_timeout.choices);
    const auto at = std::ranges::find(choices, value);
    if (variable == runtime.idle_timeout.variable && at != choices.end()) {
      if (at != choices.begin()) values.emplace(*std::prev(at));
      if (std::next(at) != choices.end()) values.emplace(*std::next(at));
    }
    if (uint32_t count = 0;
        variable == runtime.thread_variable && absl::SimpleAtoi(value, &count) && count > 1) {
      values.insert(std::to_string(count / 2));
      values.insert(std::to_string(count + count / 2));
    }
  }
  return values;
}

}  // namespace

spind::v1::Trial* AddTrial(const Environment& env, const std::string& origin,
                           spind::v1::Tuning& tuning) {
  if (env.empty() || std::ranges::any_of(tuning.trials(), [&](const spind::v1::Trial& trial) {
        return env == Environment(trial.env().begin(), trial.env().end());
      }))
    return nullptr;
  spind::v1::Trial& trial = *tuning.add_trials();
  trial.mutable_env()->insert(env.begin(), env.end());
  trial.set_origin(origin);
  return &trial;
}

void PlanTrials(const spind::v1::Profile& profile, const std::vector<Environment>& tries,
                spind::v1::Tuning& tuning) {
  for (const Environment& env : tries) AddTrial(env, "--try", tuning);
  Environment together;
  std::vector<std::string> ids;
  for (const spind::v1::Finding& finding : profile.findings()) {
    const Environment env(finding.env().begin(), finding.env().end());
    if (spind::v1::Trial* trial = AddTrial(env, "advice", tuning)) trial->add_ids(finding.id());
    together.insert(env.begin(), env.end());
    if (!env.empty()) ids.push_back(finding.id());
  }
  if (spind::v1::Trial* trial = AddTrial(together, "advice", tuning))
    trial->mutable_ids()->Add(ids.begin(), ids.end());
  AddThreadCounts(profile, tuning);
}

std::vector<Environment> NeighboursOf(const spind::v1::Trial& trial) {
  std::vector<Environment> neighbours;
  const Environment whole(trial.env().begin(), trial.env().end());
  for (const auto& [variable, value] : whole) {
    neighbours.push_back({{variable, value}});
    for (const std::string& near : ValuesNear(variable, value))
      neighbours.emplace_back(whole)[variable] = near;
  }
  return neighbours;
}

}  // namespace spinctl
