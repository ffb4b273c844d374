#include "client/export/timeline.h"

#include <fmt/format.h>

#include "client/export/formats.h"
#include "client/export/thread_phases.h"
#include "lib/profile/landmarks.h"

namespace spinctl {
namespace {

constexpr size_t kMostLanes = 256;

class Lanes {
 public:
  using Numbers = std::vector<uint32_t>;

  explicit Lanes(const Profile& profile)
      : profile_(profile),
        threads_(spind::NumberThreads(profile)),
        phases_(PhasesOfThreads(profile)) {}

  // Brief threads of one name share a lane, and so do all that stand by.
  nlohmann::json ToJson() const {
    std::map<std::pair<std::string, uint32_t>, Numbers> groups;
    for (uint32_t number = 1; number < threads_.size(); ++number) {
      const spind::v1::Thread& thread = *threads_[number].thread;
      const bool brief = thread.lifetime_s() < profile_.wall_s() / 10;
      groups[spind::StandsBy(threads_[number])
                 ? std::pair<std::string, uint32_t>("launchers and dormant", 0)
                 : std::pair(thread.comm(), brief ? 0 : number)]
          .push_back(number);
    }
    std::multimap<double, const decltype(groups)::value_type*, std::greater<>> by_weight;
    for (const auto& group : groups) by_weight.emplace(WeightOf(group.second), &group);
    nlohmann::json lanes = nlohmann::json::array();
    if (!profile_.stacks().path().empty()) lanes.push_back(PathLane());
    uint64_t more = 0;
    for (const auto& [weight, group] : by_weight) {
      if (lanes.size() > kMostLanes) {
        more += CountOf(group->second);
      } else {
        lanes.push_back(LaneOf(group->first.first, group->second));
      }
    }
    return {{"wall", profile_.wall_s()}, {"lanes", lanes}, {"more", more}};
  }

 private:
  double WeightOf(const Numbers& numbers) const {
    double weight = 0;
    for (const uint32_t number : numbers) {
      const spind::v1::Thread& thread = *threads_[number].thread;
      if (!spind::StandsBy(threads_[number]))
        weight += CpuSeconds(thread.time()) + thread.lifetime_s() / 100;
    }
    return weight;
  }

  uint64_t CountOf(const Numbers& numbers) const {
    uint64_t count = 0;
    for (const uint32_t number : numbers)
      count += std::max<uint64_t>(1, threads_[number].thread->folded());
    return count;
  }

  std::string NameOfThread(uint32_t number) const {
    const auto& [process, thread] = threads_[number];
    const std::string rank = process->has_rank() ? spind::NameOf(*process) + " " : "";
    const std::string id = thread->tid() == 0 ? "x " + Count(thread->folded())
                           : thread->tid() == process->pid()
                               ? fmt::format("pid {}", process->pid())
                               : fmt::format("{} of pid {}", thread->tid(), process->pid());
    return OnHost(*process, fmt::format("{}{} {}", rank, thread->comm(), id));
  }

  nlohmann::json LaneOf(const std::string& name, const Numbers& numbers) const {
    const bool group = numbers.size() > 1;
    nlohmann::json lane = {
        {"name", Harmless(group ? fmt::format("{} x {}", name, Count(CountOf(numbers)))
                                : NameOfThread(numbers[0]))},
        {"command", group ? "" : Harmless(threads_[numbers[0]].process->command())},
        {"threads", numbers},
        {"phases", nlohmann::json::array()}};
    for (const uint32_t number : numbers) {
      for (const ThreadPhase& phase : phases_[number])
        lane["phases"].push_back({phase.start_s, phase.end_s, phase.seconds});
      if (group && lane["members"].size() < kMostLanes)
        lane["members"].push_back(LaneOf("", {number}));
    }
    return lane;
  }

  // Each of its phases also says where the path mostly was.
  nlohmann::json PathLane() const {
    nlohmann::json lane = {{"name", "critical path"},
                           {"command", ""},
                           {"isPath", true},
                           {"phases", nlohmann::json::array()}};
    const auto add = [&](const spind::v1::Stacks& part, double start_s, double end_s) {
      std::array<double, kStates.size()> seconds{};
      std::map<uint32_t, spind::Tally> lines;
      for (const spind::v1::StackTime& time : part.path()) {
        if (const auto state = static_cast<size_t>(StateOf(time)); state < seconds.size())
          seconds[state] += time.seconds();
        lines[time.thread()].Add(spind::OwnLine(spind::FramesOf(profile_.stacks(), time.node())),
                                 time.seconds());
      }
      const auto most =
          std::ranges::max_element(lines, {}, [](const auto& one) { return one.second.seconds(); });
      if (most == lines.end()) return;
      const spind::v1::Frame* line = most->second.Heaviest();
      lane["phases"].push_back({start_s, end_s, seconds, most->first,
                                Harmless("mostly " + NameOfThread(most->first) +
                                         (line != nullptr ? ", in " + Label(*line) : ""))});
    };
    for (int i = 0; i < profile_.phases_size(); ++i)
      add(profile_.stacks().phases(i).sums().stacks(), profile_.phases(i).start_s(),
          profile_.phases(i).end_s());
    if (profile_.phases().empty()) add(profile_.stacks(), 0, profile_.wall_s());
    return lane;
  }

  const Profile& profile_;
  const std::vector<spind::ThreadOf> threads_;
  const std::vector<std::vector<ThreadPhase>> phases_;
};

}  // namespace

nlohmann::json TimelineOf(const spind::v1::Profile& profile) { return Lanes(profile).ToJson(); }

}  // namespace spinctl
