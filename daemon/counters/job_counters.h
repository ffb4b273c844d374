#pragma once

#include "daemon/base/types.h"
#include "daemon/counters/plan.h"
#include "lib/base/fd.h"

namespace spind {

// Hardware counters that follow some threads and all their descendants. Opening, reading and
// closing the counters may block. Any thread may call Read.
class JobCounters {
 public:
  JobCounters(std::shared_ptr<const CounterPlan> plan, const std::vector<pid_t>& tids);

  ~JobCounters();

  // Returns the counts since the counters were opened.
  v1::Hardware Read() const;

 private:
  struct Counted {
    std::string name;
    std::vector<Fd> fds;
  };
  void OpenGroup(const std::vector<CounterPlan::Event>& group, const std::vector<pid_t>& tids);

  std::shared_ptr<const CounterPlan> plan_;
  std::vector<Counted> events_;
  std::vector<std::string> missing_;
  std::string unavailable_;
  size_t reserved_ = 0;  // descriptors
  Instant opened_ = Clock::now();
};

// One thread's count of an event. `enabled` is the nanoseconds for which we wanted the event
// counted, and `running` those for which it had a hardware counter.
struct CounterReading {
  uint64_t value;
  uint64_t enabled;
  uint64_t running;
};

// Sums the readings, scaling each for multiplexing. A thread that never had a hardware counter is
// assumed to have the same rate as the others.
v1::HardwareEvent SumReadings(const std::vector<CounterReading>& readings);

}  // namespace spind
