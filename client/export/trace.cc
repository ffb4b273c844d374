#include <nlohmann/json.hpp>

#include "client/export/formats.h"
#include "client/export/thread_phases.h"
#include "client/views/call_tree.h"

namespace spinctl {
namespace {

class TraceWriter {
 public:
  // Different nodes use the same pids and tids, so each node gets a range of its own.
  uint32_t IdOf(const spind::v1::Process& process, uint32_t id) {
    constexpr int kPidBits = 22;
    return id + (hosts_.try_emplace(process.host(), hosts_.size()).first->second << kPidBits);
  }

  void Name(const char* what, uint32_t pid, uint32_t tid, const std::string& name) {
    Add({{"ph", "M"},
         {"name", what},
         {"pid", pid},
         {"tid", tid},
         {"args", {{"name", Harmless(name)}}}});
  }

  // We round both ends to whole microseconds, so that a slice which ends with its parent does not
  // seem to outlast it.
  void Slice(const std::string& name, const spind::ThreadOf& whose, double start_s, double end_s,
             nlohmann::json details) {
    Add({{"ph", "X"},
         {"name", Harmless(name)},
         {"pid", IdOf(*whose.process, whose.process->pid())},
         {"tid", IdOf(*whose.process, whose.thread->tid())},
         {"ts", Microseconds(start_s)},
         {"dur", Microseconds(end_s) - Microseconds(start_s)},
         {"args", std::move(details)}});
  }

  void Counter(uint32_t pid, double time_s, nlohmann::json values) {
    Add({{"ph", "C"},
         {"name", "threads"},
         {"pid", pid},
         {"ts", Microseconds(time_s)},
         {"args", std::move(values)}});
  }

  std::string Text() const {
    return "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n" + events_ + "\n]}\n";
  }

 private:
  static int64_t Microseconds(double seconds) { return std::llround(seconds * 1e6); }

  void Add(const nlohmann::json& event) {
    events_ += (events_.empty() ? "" : ",\n") +
               event.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  }

  std::string events_;
  std::map<std::string, uint32_t> hosts_;
};

nlohmann::json StatesOver(const std::array<double, 4>& seconds, double divisor,
                          const std::string& suffix) {
  nlohmann::json values;
  for (size_t i = 0; i < kStates.size(); ++i)
    values[std::string(NameOf(kStates[i])) + suffix] = seconds[i] / std::max(divisor, 1e-9);
  return values;
}

}  // namespace

std::string ToTrace(const Profile& profile, bool only_path) {
  TraceWriter trace;
  const std::vector<spind::ThreadOf> threads = spind::NumberThreads(profile);
  const std::vector<std::vector<ThreadPhase>> phases =
      only_path ? PhasesOnPath(profile) : PhasesOfThreads(profile);
  for (size_t number = 1; number < threads.size(); ++number) {
    const auto& [process, thread] = threads[number];
    // Skip stand-ins, which overlap each other and have no track of their own.
    if (thread->tid() == 0 || phases[number].empty()) continue;
    const bool is_main = thread->tid() == process->pid();
    if (thread == &process->threads(0))
      trace.Name("process_name", trace.IdOf(*process, process->pid()), 0,
                 OnHost(*process, process->comm()));
    trace.Name("thread_name", trace.IdOf(*process, process->pid()),
               trace.IdOf(*process, thread->tid()), thread->comm());
    nlohmann::json details = StatesOver(ByState(thread->time()), 1, "_s");
    if (is_main)
      details.update({{"command", Harmless(process->command())}, {"ppid", process->ppid()}});
    if (is_main && process->exited())
      details.update(
          {{"exit_status", process->exit_status()}, {"exit_signal", process->exit_signal()}});
    const double end_s = phases[number].back().end_s;
    trace.Slice(thread->comm(), threads[number], phases[number].front().start_s,
                is_main ? std::max(end_s, process->end_s()) : end_s, details);
    for (const ThreadPhase& phase : phases[number]) {
      const auto most =
          std::max_element(phase.seconds.begin(), phase.seconds.end()) - phase.seconds.begin();
      trace.Slice("mostly " + std::string(NameOf(kStates[most])), threads[number], phase.start_s,
                  phase.end_s, StatesOver(phase.seconds, 1, "_s"));
    }
  }
  for (const spind::v1::Phase& phase : profile.phases())
    trace.Counter(profile.pid(), phase.start_s(),
                  StatesOver(ByState(phase.time()), phase.end_s() - phase.start_s(), ""));
  if (!profile.phases().empty())
    trace.Counter(profile.pid(), profile.wall_s(), StatesOver({}, 1, ""));
  return trace.Text();
}

}  // namespace spinctl
