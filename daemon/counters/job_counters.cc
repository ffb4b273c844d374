#include "daemon/counters/job_counters.h"

#include <fmt/format.h>

#include <atomic>
#include <cmath>

#include "daemon/collect/perf_event.h"

namespace spind {
namespace {

constexpr size_t kMaxDescriptors = 16384;
constexpr size_t kMaxDescriptorsOfAll = 4 * kMaxDescriptors;
std::atomic<size_t> descriptors_of_all = 0;

Fd OpenCounter(const EventCode& code, pid_t tid, int leader) {
  perf_event_attr attributes{.type = code.type, .config = code.config[0]};
  attributes.config1 = code.config[1];
  attributes.config2 = code.config[2];
  attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  attributes.inherit = 1;
  return OpenPerfEvent(attributes, tid, kAnyCpu, leader);
}

}  // namespace

JobCounters::JobCounters(std::shared_ptr<const CounterPlan> plan, const std::vector<pid_t>& tids)
    : plan_(std::move(plan)) {
  size_t events = 0;
  for (const auto& group : plan_->groups) events += group.size();
  if (events * tids.size() > kMaxDescriptors) {
    unavailable_ =
        fmt::format("the job already has over {} threads. `spinctl run` counts from the start",
                    kMaxDescriptors / events);
    return;
  }
  if ((descriptors_of_all += reserved_ = events * tids.size()) > kMaxDescriptorsOfAll) {
    descriptors_of_all -= std::exchange(reserved_, 0);
    unavailable_ = "too many threads on this node are being counted. Try again later";
    return;
  }
  for (const auto& group : plan_->groups) OpenGroup(group, tids);
  if (events_.empty())
    unavailable_ = events == 0 ? "no table of events fits this CPU" : "this machine offers none";
}

JobCounters::~JobCounters() { descriptors_of_all -= reserved_; }

// An event counts in every thread or in none, so that its total is the job's.
void JobCounters::OpenGroup(const std::vector<CounterPlan::Event>& group,
                            const std::vector<pid_t>& tids) {
  std::vector<int> leaders(tids.size(), -1);
  for (const CounterPlan::Event& event : group) {
    Counted counted{event.name};
    bool refused = false;
    for (size_t i = 0; event.code && i < tids.size() && !refused; ++i) {
      refused = !counted.fds.emplace_back(OpenCounter(*event.code, tids[i], leaders[i])).valid() &&
                errno != ESRCH;
    }
    if (refused || !event.code) {
      missing_.push_back(event.name);
      continue;
    }
    for (size_t i = 0; i < tids.size(); ++i) {
      if (leaders[i] < 0) leaders[i] = counted.fds[i].get();
    }
    events_.push_back(std::move(counted));
  }
}

v1::HardwareEvent SumReadings(const std::vector<CounterReading>& readings) {
  double count = 0;
  double represented_s = 0;
  v1::HardwareEvent event;
  for (const CounterReading& reading : readings) {
    const double enabled_s = Seconds(Nanos(reading.enabled));
    const double counted_s = Seconds(Nanos(reading.running));
    event.set_enabled_s(event.enabled_s() + enabled_s);
    if (counted_s <= 0) continue;
    event.set_counted_s(event.counted_s() + counted_s);
    count += static_cast<double>(reading.value) * (enabled_s / counted_s);
    represented_s += enabled_s;
  }
  if (represented_s > 0) event.set_count(std::llround(count * (event.enabled_s() / represented_s)));
  return event;
}

v1::Hardware JobCounters::Read() const {
  v1::Hardware hardware;
  hardware.set_unavailable(unavailable_);
  if (!unavailable_.empty()) return hardware;
  hardware.mutable_tables()->Add(plan_->tables.begin(), plan_->tables.end());
  hardware.mutable_missing()->Add(missing_.begin(), missing_.end());
  hardware.set_window_s(Seconds(Clock::now() - opened_));
  for (const Counted& counted : events_) {
    std::vector<CounterReading> readings;
    for (const Fd& fd : counted.fds) {
      if (CounterReading one{}; read(fd.get(), &one, sizeof(one)) == sizeof(one))
        readings.push_back(one);
    }
    (*hardware.add_events() = SumReadings(readings)).set_name(counted.name);
  }
  plan_->AddMetrics(hardware);
  return hardware;
}

}  // namespace spind
